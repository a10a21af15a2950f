/* The agenda's entries, and their order: by time, and then by arrival. */
#ifndef PL_ENTRIES_H
#define PL_ENTRIES_H

#include "base/compat.h"

#include <math.h>

typedef struct {
    double time; /* never NaN */
    uint64_t order;
    void *item;
} pl_entry;

/* Only the rare tie branches: in a heap any other branch would be mispredicted half the time. */
static inline bool pl_entry_precedes(const pl_entry *a, const pl_entry *b)
{
    if (__builtin_expect(!islessgreater(a->time, b->time), 0)) {
        return a->order < b->order;
    }
    return a->time < b->time;
}

/* Sorts `from`, which it overwrites, into `to`. Evenly spread times take constant time each. */
void pl_entries_sort(pl_entry *from, pl_entry *to, size_t count);

#endif
