/* A bucket sort, which leaves to qsort() the times that will not spread. */
#include "base/entries.h"

enum { FEW = 24, MOST_BUCKETS = 16384, MOST_PASSES = 4 };

static int compare(const void *a, const void *b)
{
    return (int)pl_entry_precedes(b, a) - (int)pl_entry_precedes(a, b);
}

static void insert_each(pl_entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        pl_entry entry = entries[i];
        size_t hole = i;
        for (; hole > 0 && pl_entry_precedes(&entry, &entries[hole - 1]); hole--) {
            entries[hole] = entries[hole - 1];
        }
        entries[hole] = entry;
    }
}

typedef struct {
    double low, scale;
    size_t count;
} buckets;

static buckets fit_buckets(const pl_entry *entries, size_t count)
{
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        low = Py_MIN(low, entries[i].time);
        high = Py_MAX(high, entries[i].time);
    }
    count = Py_MIN(count, MOST_BUCKETS);
    return (buckets){low, (double)(count - 1) / (high - low), count};
}

static size_t bucket_of(const buckets *plan, const pl_entry *entry)
{
    return (size_t)(int)((entry->time - plan->low) * plan->scale);
}

/* Leaves no entry more than FEW places from its own. */
// NOLINTNEXTLINE(misc-no-recursion): `passes` bounds it
static void spread(pl_entry *from, pl_entry *to, size_t count, int passes)
{
    buckets plan = fit_buckets(from, count);
    bool can_spread = passes > 0 && plan.scale > 0 && isfinite(plan.scale);
    size_t *ends = can_spread ? PyMem_Calloc(plan.count + 1, sizeof *ends) : NULL;
    if (ends == NULL) {
        qsort(memcpy(to, from, count * sizeof *to), count, sizeof *to, compare);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        ends[bucket_of(&plan, &from[i]) + 1]++;
    }
    for (size_t bucket = 1; bucket < plan.count; bucket++) {
        ends[bucket] += ends[bucket - 1];
    }
    for (size_t i = 0; i < count; i++) {
        to[ends[bucket_of(&plan, &from[i])]++] = from[i];
    }
    for (size_t bucket = 0, start = 0; bucket < plan.count; start = ends[bucket++]) {
        size_t size = ends[bucket] - start;
        if (size > FEW) {
            spread(memcpy(from, to + start, size * sizeof *to), to + start, size, passes - 1);
        }
    }
    PyMem_Free(ends);
}

void pl_entries_sort(pl_entry *from, pl_entry *to, size_t count)
{
    spread(from, to, count, MOST_PASSES);
    insert_each(to, count);
}
