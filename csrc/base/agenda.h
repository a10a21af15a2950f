/* A priority queue of pointers by time; equal times leave in the order they came.
 *
 * Most deadlines arrive in order, because most timers share a delay. Those stay in a sorted lane,
 * at constant cost. Entries that a later arrival overtakes move to an unsorted pile, which is put
 * in order only when its earliest must leave: a large one into a sorted run, and a small one into a
 * heap.
 * All zeroes is an empty agenda. */
#ifndef PL_AGENDA_H
#define PL_AGENDA_H

#include "base/entries.h"

typedef struct {
    pl_entry *entries;
    size_t first, end, capacity;
} pl_entries;

typedef struct {
    pl_entries lane, run, heap;
    size_t heaped, pile_least; /* places in `heap`: where the pile begins, and its earliest */
    uint64_t next_order;
    size_t dead; /* entries passed to pl_agenda_abandon() that are still here */
} pl_agenda;

int pl_agenda_push(pl_agenda *agenda, double time, void *item);

/* The earliest entry, valid until the next change, or NULL. */
const pl_entry *pl_agenda_peek(const pl_agenda *agenda);

/* Removes the earliest entry, which must exist, and returns its item. */
void *pl_agenda_pop(pl_agenda *agenda);

/* Notes that an item is no longer wanted. It and other dead items leave at constant amortised
 * cost, through `drop`, which may use the agenda. The caller skips those it meets at the front,
 * and counts them off `dead`. */
void pl_agenda_abandon(pl_agenda *agenda, void *item, bool (*is_dead)(void *),
                       void (*drop)(void *));

/* Empties the agenda through `drop`. */
void pl_agenda_clear(pl_agenda *agenda, void (*drop)(void *));

/* Gives back the memory that a burst left unused. */
void pl_agenda_trim(pl_agenda *agenda);

static inline size_t pl_entries_size(const pl_entries *array)
{
    return array->end - array->first;
}

static inline size_t pl_agenda_size(const pl_agenda *agenda)
{
    return agenda->heap.end + pl_entries_size(&agenda->run) + pl_entries_size(&agenda->lane);
}

/* The entries, and their items, in no particular order. */
static inline const pl_entry *pl_agenda_entry(const pl_agenda *agenda, size_t index)
{
    if (index < agenda->heap.end) {
        return &agenda->heap.entries[index];
    }
    index -= agenda->heap.end;
    size_t in_run = pl_entries_size(&agenda->run);
    return index < in_run ? &agenda->run.entries[agenda->run.first + index]
                          : &agenda->lane.entries[agenda->lane.first + index - in_run];
}

static inline void *pl_agenda_at(const pl_agenda *agenda, size_t index)
{
    return pl_agenda_entry(agenda, index)->item;
}

#endif
