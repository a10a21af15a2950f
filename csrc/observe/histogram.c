#include "observe/histogram.h"

enum { STEP_BITS = 10, STEPS = 1 << STEP_BITS, BUCKETS = (64 - STEP_BITS) * STEPS };

static size_t bucket_of(int64_t value)
{
    int shift = 63 - STEP_BITS - __builtin_clzll((uint64_t)value | STEPS);
    return ((size_t)shift * STEPS) + (size_t)(value >> shift);
}

static int64_t lowest_in(size_t bucket)
{
    size_t shift = bucket < STEPS ? 0 : (bucket / STEPS) - 1;
    return (int64_t)((bucket - (shift * STEPS)) << shift);
}

int pl_histogram_open(pl_histogram *histogram)
{
    histogram->counts = PyMem_RawCalloc(BUCKETS, sizeof *histogram->counts);
    if (histogram->counts == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

void pl_histogram_close(pl_histogram *histogram)
{
    PyMem_RawFree(histogram->counts);
    *histogram = (pl_histogram){0};
}

void pl_histogram_reset(pl_histogram *histogram)
{
    memset(histogram->counts, 0, histogram->end * sizeof *histogram->counts);
    histogram->end = 0;
}

int64_t pl_histogram_record_series(pl_histogram *histogram, int64_t value, int64_t step)
{
    int64_t total = 0;
    histogram->end = Py_MAX(histogram->end, bucket_of(value) + 1);
    while (value >= 0) {
        size_t bucket = bucket_of(value);
        int64_t count = ((value - lowest_in(bucket)) / step) + 1;
        histogram->counts[bucket] += (uint64_t)count;
        total += count;
        value -= count * step;
    }
    return total;
}

int pl_histogram_export(const pl_histogram *histogram, PyObject *dict)
{
    int status = 0;
    for (size_t bucket = 0; status == 0 && bucket < histogram->end; bucket++) {
        if (histogram->counts[bucket] > 0) {
            PyObject *lowest = PyLong_FromLongLong(lowest_in(bucket));
            PyObject *count = PyLong_FromUnsignedLongLong(histogram->counts[bucket]);
            status = lowest != NULL && count != NULL ? PyDict_SetItem(dict, lowest, count) : -1;
            Py_XDECREF(lowest);
            Py_XDECREF(count);
        }
    }
    return status;
}
