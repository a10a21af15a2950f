/* A growable first-in, first-out queue of pointers. All zeroes is an empty ring. */
#ifndef PL_RING_H
#define PL_RING_H

#include "base/compat.h"

typedef struct {
    void **items;
    size_t head, size, capacity; /* the capacity is zero or a power of two */
} pl_ring;

int pl_ring_grow(pl_ring *ring);

/* Gives a large, empty ring's memory back. */
void pl_ring_trim(pl_ring *ring);
void pl_ring_free(pl_ring *ring);

static inline void *pl_ring_at(const pl_ring *ring, size_t index)
{
    return ring->items[(ring->head + index) & (ring->capacity - 1)];
}

static inline void pl_ring_set(pl_ring *ring, size_t index, void *item)
{
    ring->items[(ring->head + index) & (ring->capacity - 1)] = item;
}

/* Makes sure that the next push succeeds. */
static inline int pl_ring_reserve(pl_ring *ring)
{
    return ring->size == ring->capacity ? pl_ring_grow(ring) : 0;
}

/* The same for the next `count`, which is at most 8. */
static inline int pl_ring_reserve_many(pl_ring *ring, size_t count)
{
    return ring->capacity - ring->size < count ? pl_ring_grow(ring) : 0;
}

static inline void pl_ring_push_reserved(pl_ring *ring, void *item)
{
    pl_ring_set(ring, ring->size++, item);
}

static inline int pl_ring_push(pl_ring *ring, void *item)
{
    if (pl_ring_reserve(ring) < 0) {
        return -1;
    }
    pl_ring_push_reserved(ring, item);
    return 0;
}

/* The ring must not be empty. */
static inline void *pl_ring_pop(pl_ring *ring)
{
    void *item = ring->items[ring->head];
    ring->head = (ring->head + 1) & (ring->capacity - 1);
    ring->size--;
    return item;
}

/* For a ring that owns references to Python objects. A push takes a new one. */
static inline int pl_ring_push_object(pl_ring *ring, void *object)
{
    if (pl_ring_push(ring, object) < 0) {
        return -1;
    }
    Py_INCREF((PyObject *)object);
    return 0;
}

int pl_ring_traverse(const pl_ring *ring, visitproc visit, void *arg);

/* Drops every object, and frees the ring. */
void pl_ring_release(pl_ring *ring);

#endif
