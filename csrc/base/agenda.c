#include "base/agenda.h"

#include <math.h>

enum { ARITY = 4, FIRST_CAPACITY = 16, KEPT_CAPACITY = 4096, MIN_DEAD_TO_PURGE = 64 };

/* Only the rare tie branches: in a heap any other branch would be mispredicted half the time. */
static bool precedes(const pl_entry *a, const pl_entry *b)
{
    if (__builtin_expect(!islessgreater(a->time, b->time), 0)) {
        return a->order < b->order;
    }
    return a->time < b->time;
}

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

static void heap_insert(pl_entries *heap, pl_entry entry)
{
    size_t hole = heap->end++;
    while (hole > 0 && precedes(&entry, &heap->entries[(hole - 1) / ARITY])) {
        heap->entries[hole] = heap->entries[(hole - 1) / ARITY];
        hole = (hole - 1) / ARITY;
    }
    heap->entries[hole] = entry;
}

static void heap_remove_top(pl_entries *heap)
{
    pl_entry *entries = heap->entries;
    pl_entry last = entries[--heap->end];
    size_t hole = 0;
    for (size_t child = 1; child < heap->end; child = (hole * ARITY) + 1) {
        size_t least = child;
        if (child + ARITY <= heap->end) {
            size_t left = child + precedes(&entries[child + 1], &entries[child]);
            size_t right = child + 2 + precedes(&entries[child + 3], &entries[child + 2]);
            least = left ^ ((left ^ right) & -(size_t)precedes(&entries[right], &entries[left]));
        } else {
            while (++child < heap->end) {
                least = precedes(&entries[child], &entries[least]) ? child : least;
            }
        }
        if (!precedes(&entries[least], &last)) {
            break;
        }
        entries[hole] = entries[least];
        hole = least;
    }
    entries[hole] = last;
}

int pl_agenda_push(pl_agenda *agenda, double time, void *item)
{
    pl_entries *lane = &agenda->lane;
    while (lane->end > lane->first && lane->entries[lane->end - 1].time > time) {
        if (reserve(&agenda->heap) < 0) {
            return -1;
        }
        heap_insert(&agenda->heap, lane->entries[--lane->end]);
    }
    if (reserve(lane) < 0) {
        return -1;
    }
    lane->entries[lane->end++] = (pl_entry){time, agenda->next_order++, item};
    return 0;
}

const pl_entry *pl_agenda_peek(const pl_agenda *agenda)
{
    const pl_entries *lane = &agenda->lane;
    const pl_entry *top = agenda->heap.end ? agenda->heap.entries : NULL;
    if (lane->end > lane->first && (top == NULL || precedes(&lane->entries[lane->first], top))) {
        return &lane->entries[lane->first];
    }
    return top;
}

void *pl_agenda_pop(pl_agenda *agenda)
{
    const pl_entry *entry = pl_agenda_peek(agenda);
    assert(entry != NULL);
    void *item = entry->item;
    if (entry == agenda->heap.entries) {
        heap_remove_top(&agenda->heap);
    } else {
        agenda->lane.first++;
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
    pl_entries *arrays[] = {&agenda->lane, &agenda->heap};
    for (int i = 0; i < 2; i++) {
        pl_entries *array = arrays[i], old = *array;
        array->first = array->end = 0;
        for (size_t at = old.first; at < old.end; at++) {
            pl_entry entry = old.entries[at];
            if (is_dead(entry.item)) {
                dropped[count++] = entry.item;
            } else if (array == &agenda->heap) {
                heap_insert(array, entry);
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
    PyMem_Free(old.heap.entries);
}

static void trim(pl_entries *array)
{
    size_t size = array->end - array->first;
    if (array->capacity > KEPT_CAPACITY && size < array->capacity / 8) {
        move_to_front(array);
        resize(array, Py_MAX(2 * size, KEPT_CAPACITY));
    }
}

void pl_agenda_trim(pl_agenda *agenda)
{
    trim(&agenda->lane);
    trim(&agenda->heap);
}
