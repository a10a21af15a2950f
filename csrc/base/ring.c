#include "base/ring.h"

enum { FIRST_CAPACITY = 8, KEPT_CAPACITY = 4096 };

PL_COLD int pl_ring_grow(pl_ring *ring)
{
    size_t capacity = ring->capacity ? 2 * ring->capacity : FIRST_CAPACITY;
    void **items = PyMem_Realloc(ring->items, capacity * sizeof *items);
    if (items == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    /* Whatever lies before the head had wrapped around. */
    memcpy(items + ring->capacity, items, ring->head * sizeof *items);
    ring->items = items;
    ring->capacity = capacity;
    return 0;
}

void pl_ring_trim(pl_ring *ring)
{
    if (ring->size == 0 && ring->capacity > KEPT_CAPACITY) {
        pl_ring_free(ring);
    }
}

void pl_ring_free(pl_ring *ring)
{
    PyMem_Free(ring->items);
    *ring = (pl_ring){0};
}

int pl_ring_traverse(const pl_ring *ring, visitproc visit, void *arg)
{
    for (size_t at = 0; at < ring->size; at++) {
        Py_VISIT(pl_ring_at(ring, at));
    }
    return 0;
}

void pl_ring_release(pl_ring *ring)
{
    while (ring->size > 0) {
        PyObject *object = pl_ring_pop(ring);
        Py_DECREF(object);
    }
    pl_ring_free(ring);
}
