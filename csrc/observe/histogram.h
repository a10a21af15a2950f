/* Counts of non-negative values, to three significant digits, in fixed memory.
 *
 * Values below 2,048 have a bucket each. Above that, each doubling is cut into 1,024 buckets. */
#ifndef PL_HISTOGRAM_H
#define PL_HISTOGRAM_H

#include "base/compat.h"

typedef struct {
    uint64_t *counts; /* owned; the system backs only the pages that get used */
    size_t end;       /* every bucket from here on is empty */
} pl_histogram;

int pl_histogram_open(pl_histogram *histogram);
void pl_histogram_close(pl_histogram *histogram);
void pl_histogram_reset(pl_histogram *histogram);

/* Counts `value`, `value - step` and so on down to zero, in time bounded by the number of buckets.
 * Returns how many values that was. */
int64_t pl_histogram_record_series(pl_histogram *histogram, int64_t value, int64_t step);

static inline void pl_histogram_record(pl_histogram *histogram, int64_t value)
{
    pl_histogram_record_series(histogram, value, INT64_MAX);
}

/* Adds to `dict`, in rising order, the lowest value and the count of each bucket in use. */
int pl_histogram_export(const pl_histogram *histogram, PyObject *dict);

#endif
