#include "io/outbox.h"

/* Smaller writes are packed together, so that a backlog of them costs its bytes and little more. */
enum { SMALL_SIZE = 512, PACK_SIZE = 4096 };

typedef struct {
    PyObject *owner; /* owned: exact bytes, or NULL if the data is in `copy` */
    const char *data;
    size_t size, room; /* `room` more bytes fit after the data */
    char copy[];
} piece;

/* Returns the exact bytes object that holds an object's data, borrowed, if there is one. */
static PyObject *immutable_owner(PyObject *object)
{
    if (object != NULL && PyMemoryView_Check(object)) {
        object = PyMemoryView_GET_BASE(object);
    }
    return object != NULL && PyBytes_CheckExact(object) ? object : NULL;
}

int pl_outbox_add(pl_outbox *outbox, PyObject *owner, const char *data, size_t size)
{
    pl_ring *pieces = &outbox->pieces;
    piece *last = pieces->size > 0 ? pl_ring_at(pieces, pieces->size - 1) : NULL;
    if (size == 0) {
        return 0;
    }
    if (last != NULL && last->room >= size) {
        memcpy((char *)last->data + last->size, data, size);
        last->size += size;
        last->room -= size;
        outbox->size += size;
        return 0;
    }
    owner = size < SMALL_SIZE ? NULL : immutable_owner(owner);
    size_t capacity = owner != NULL ? 0 : size < SMALL_SIZE ? PACK_SIZE : size;
    piece *added = PyMem_Malloc(sizeof *added + capacity);
    if (added == NULL || pl_ring_push(pieces, added) < 0) {
        PyMem_Free(added);
        PyErr_NoMemory();
        return -1;
    }
    added->owner = Py_XNewRef(owner);
    added->data = owner != NULL ? data : memcpy(added->copy, data, size);
    added->size = size;
    added->room = owner != NULL ? 0 : capacity - size;
    outbox->size += size;
    return 0;
}

int pl_outbox_gather(const pl_outbox *outbox, struct iovec *vectors, int limit)
{
    int count = (int)Py_MIN(outbox->pieces.size, (size_t)limit);
    for (int i = 0; i < count; i++) {
        piece *each = pl_ring_at(&outbox->pieces, i);
        vectors[i] = (struct iovec){(void *)each->data, each->size};
    }
    return count;
}

void pl_outbox_remove(pl_outbox *outbox, size_t size)
{
    outbox->size -= size;
    while (size > 0) {
        piece *first = pl_ring_at(&outbox->pieces, 0);
        if (size < first->size) {
            first->data += size;
            first->size -= size;
            return;
        }
        size -= first->size;
        Py_XDECREF(first->owner);
        PyMem_Free(pl_ring_pop(&outbox->pieces));
    }
    if (outbox->size == 0) {
        pl_ring_free(&outbox->pieces);
    }
}
