#include "base/agenda.h"

enum { ARITY = 4, FIRST_CAPACITY = 16, KEPT_CAPACITY = 4096, MIN_DEAD_TO_PURGE = 64 };
enum { MIN_PILE_TO_SORT = 64, PREFETCH_DISTANCE = 8 };

static void move_to_front(pl_entries *array)
{
    array->end -= array->first;
    memmove(array->entries, array->entries + array->first, array->end * sizeof(pl_entry));
    array->first = 0;
}

static bool resize(pl_entries *array, size_t capacity)
{
    pl_entry *entries = PyMem_Realloc(array->entries, capacity * sizeof(pl_entry));
    if (entries != NULL) {
        array->entries = entries;
        array->capacity = capacity;
    }
    return entries != NULL;
}

static int reserve(pl_entries *array)
{
    if (array->end < array->capacity) {
        return 0;
    }
    if (array->first > array->capacity / 2) {
        move_to_front(array);
    } else if (!resize(array, array->capacity ? 2 * array->capacity : FIRST_CAPACITY)) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

/* Moves the pile's first entry into the heap. */
static void heap_extend(pl_agenda *agenda)
{
    pl_entry *entries = agenda->heap.entries;
    size_t hole = agenda->heaped++;
    pl_entry entry = entries[hole];
    while (hole > 0 && pl_entry_precedes(&entry, &entries[(hole - 1) / ARITY])) {
        entries[hole] = entries[(hole - 1) / ARITY];
        hole = (hole - 1) / ARITY;
    }
    entries[hole] = entry;
}

/* The pile must be empty. */
static void heap_remove_top(pl_entries *heap)
{
    pl_entry *entries = heap->entries;
    pl_entry last = entries[--heap->end];
    size_t hole = 0;
    for (size_t child = 1; child < heap->end; child = (hole * ARITY) + 1) {
        size_t least = child;
        if (child + ARITY <= heap->end) {
            size_t left = child + pl_entry_precedes(&entries[child + 1], &entries[child]);
            size_t right = child + 2 + pl_entry_precedes(&entries[child + 3], &entries[child + 2]);
            least = left ^
                    ((left ^ right) & -(size_t)pl_entry_precedes(&entries[right], &entries[left]));
        } else {
            while (++child < heap->end) {
                least = pl_entry_precedes(&entries[child], &entries[least]) ? child : least;
            }
        }
        if (!pl_entry_precedes(&entries[least], &last)) {
            break;
        }
        entries[hole] = entries[least];
        hole = least;
    }
    entries[hole] = last;
}

/* There must be room. */
static void pile_up(pl_agenda *agenda, pl_entry entry)
{
    pl_entries *heap = &agenda->heap;
    if (heap->end == agenda->heaped ||
        pl_entry_precedes(&entry, &heap->entries[agenda->pile_least])) {
        agenda->pile_least = heap->end;
    }
    heap->entries[heap->end++] = entry;
}

/* Replaces the run with `merged`, which has room for it and, after that, more sorted entries. */
static void merge_into_run(pl_entries *run, pl_entry *merged, size_t size)
{
    pl_entry *to = merged, *added = merged + pl_entries_size(run);
    for (size_t at = run->first; at < run->end; at++) {
        while (added < merged + size && pl_entry_precedes(added, &run->entries[at])) {
            *to++ = *added++;
        }
        *to++ = run->entries[at];
    }
    PyMem_Free(run->entries);
    *run = (pl_entries){.entries = merged, .end = size, .capacity = size};
}

/* Empties the pile. Only one that can pay for copying the run joins it. */
PL_NOINLINE static void settle(pl_agenda *agenda)
{
    pl_entries *heap = &agenda->heap;
    size_t piled = heap->end - agenda->heaped, in_run = pl_entries_size(&agenda->run);
    bool is_large = piled >= MIN_PILE_TO_SORT && piled >= in_run / 8;
    pl_entry *merged = is_large ? PyMem_New(pl_entry, in_run + piled) : NULL;
    if (merged != NULL) {
        pl_entries_sort(heap->entries + agenda->heaped, merged + in_run, piled);
        merge_into_run(&agenda->run, merged, in_run + piled);
        heap->end = agenda->heaped;
    }
    while (agenda->heaped < heap->end) {
        heap_extend(agenda);
    }
}

int pl_agenda_push(pl_agenda *agenda, double time, void *item)
{
    pl_entries *lane = &agenda->lane;
    while (lane->end > lane->first && lane->entries[lane->end - 1].time > time) {
        if (reserve(&agenda->heap) < 0) {
            return -1;
        }
        pile_up(agenda, lane->entries[--lane->end]);
    }
    if (reserve(lane) < 0) {
        return -1;
    }
    lane->entries[lane->end++] = (pl_entry){time, agenda->next_order++, item};
    return 0;
}

static const pl_entry *front_of(const pl_entries *array)
{
    return array->end > array->first ? &array->entries[array->first] : NULL;
}

static const pl_entry *earlier(const pl_entry *a, const pl_entry *b)
{
    return a == NULL || (b != NULL && pl_entry_precedes(b, a)) ? b : a;
}

const pl_entry *pl_agenda_peek(const pl_agenda *agenda)
{
    const pl_entries *heap = &agenda->heap;
    const pl_entry *first = earlier(front_of(&agenda->lane), front_of(&agenda->run));
    first = earlier(first, agenda->heaped > 0 ? heap->entries : NULL);
    return earlier(first, heap->end > agenda->heaped ? &heap->entries[agenda->pile_least] : NULL);
}

void *pl_agenda_pop(pl_agenda *agenda)
{
    pl_entries *lane = &agenda->lane, *run = &agenda->run;
    const pl_entry *entry = pl_agenda_peek(agenda);
    if (agenda->heaped < agenda->heap.end && entry != front_of(lane) && entry != front_of(run)) {
        settle(agenda);
        entry = pl_agenda_peek(agenda);
    }
    assert(entry != NULL);
    void *item = entry->item;
    if (entry == front_of(lane)) {
        lane->first++;
    } else if (entry != front_of(run)) {
        heap_remove_top(&agenda->heap);
        agenda->heaped--;
    } else if (++run->first + PREFETCH_DISTANCE < run->end) {
        __builtin_prefetch(entry[PREFETCH_DISTANCE].item, 1); /* these lie anywhere in memory */
    }
    return item;
}

static void purge(pl_agenda *agenda, bool (*is_dead)(void *), void (*drop)(void *))
{
    void **dropped = PyMem_Malloc(pl_agenda_size(agenda) * sizeof *dropped);
    if (dropped == NULL) {
        return; /* they leave when they reach the front */
    }
    size_t count = 0;
    pl_entries *arrays[] = {&agenda->lane, &agenda->run, &agenda->heap};
    agenda->heaped = 0;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(arrays); i++) {
        pl_entries *array = arrays[i], old = *array;
        array->first = array->end = 0;
        for (size_t at = old.first; at < old.end; at++) {
            pl_entry entry = old.entries[at];
            if (is_dead(entry.item)) {
                dropped[count++] = entry.item;
            } else if (array == &agenda->heap) {
                pile_up(agenda, entry);
            } else {
                array->entries[array->end++] = entry;
            }
        }
    }
    agenda->dead = 0;
    for (size_t i = 0; i < count; i++) {
        drop(dropped[i]);
    }
    PyMem_Free(dropped);
}

void pl_agenda_abandon(pl_agenda *agenda, void *item, bool (*is_dead)(void *), void (*drop)(void *))
{
    pl_entries *lane = &agenda->lane;
    if (lane->end > lane->first && lane->entries[lane->end - 1].item == item) {
        lane->end--;
        drop(item);
    } else if (lane->end > lane->first && lane->entries[lane->first].item == item) {
        lane->first++;
        drop(item);
    } else {
        agenda->dead++;
        if (agenda->dead >= MIN_DEAD_TO_PURGE && agenda->dead > pl_agenda_size(agenda) / 2) {
            purge(agenda, is_dead, drop);
        }
    }
}

void pl_agenda_clear(pl_agenda *agenda, void (*drop)(void *))
{
    pl_agenda old = *agenda;
    *agenda = (pl_agenda){0};
    for (size_t i = 0; i < pl_agenda_size(&old); i++) {
        drop(pl_agenda_at(&old, i));
    }
    PyMem_Free(old.lane.entries);
    PyMem_Free(old.run.entries);
    PyMem_Free(old.heap.entries);
}

static void trim(pl_entries *array)
{
    size_t size = pl_entries_size(array);
    if (array->capacity > KEPT_CAPACITY && size < array->capacity / 8) {
        move_to_front(array);
        resize(array, Py_MAX(2 * size, KEPT_CAPACITY));
    }
}

void pl_agenda_trim(pl_agenda *agenda)
{
    trim(&agenda->lane);
    trim(&agenda->run);
    trim(&agenda->heap);
}
