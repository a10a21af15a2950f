/* The bytes that a socket has not taken yet. Immutable data is kept by reference and anything else
 * is copied, so a caller may always reuse its buffer. All zeroes is an empty outbox. */
#ifndef PL_OUTBOX_H
#define PL_OUTBOX_H

#include "base/ring.h"

#include <sys/uio.h>

typedef struct {
    pl_ring pieces;
    size_t size; /* in bytes */
} pl_outbox;

/* `owner` is the object that `data` came from, or NULL. */
int pl_outbox_add(pl_outbox *outbox, PyObject *owner, const char *data, size_t size);

/* Describes the first pieces, and returns how many. */
int pl_outbox_gather(const pl_outbox *outbox, struct iovec *vectors, int limit);
void pl_outbox_remove(pl_outbox *outbox, size_t size);

static inline void pl_outbox_clear(pl_outbox *outbox)
{
    pl_outbox_remove(outbox, outbox->size);
}

#endif
