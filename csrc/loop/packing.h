/* Keeping a long ready queue small. Most callers drop the handle that call_soon() returns, so its
 * call can wait as a few pointers in `loop->packed`, and get a handle again when its turn comes.
 * In the queue, one placeholder stands in for each call of a run that has the same shape. */
#ifndef PL_PACKING_H
#define PL_PACKING_H

#include "loop/handle.h"

int pl_pack_last_now(pl_loop *loop, const pl_op *op);

/* Packs the last handle of a long ready queue, if it is of this kind and nobody could tell. */
static inline int pl_pack_last(pl_loop *loop, const pl_op *op)
{
    return loop->ready.size < PL_SPARE_HANDLES ? 0 : pl_pack_last_now(loop, op);
}

/* Gives a handle back to the call at `index`, which must be the queue's first placeholder. */
int pl_unpack(pl_loop *loop, size_t index);

/* For whoever is about to show the queue's handles to Python. */
int pl_unpack_all(pl_loop *loop);

#endif
