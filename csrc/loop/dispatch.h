/* The one way in which the loop runs Python code. Each function returns -1, with the exception
 * set, only for an error that ends the run; others go to the loop's exception handler. */
#ifndef PL_DISPATCH_H
#define PL_DISPATCH_H

#include "loop/handle.h"

/* Runs one handle, unless it was cancelled. The caller keeps its reference, and drains next. */
int pl_dispatch(pl_handle *handle);

int pl_drain_queues(pl_loop *loop);

/* Runs all ticks, then all microtasks, until both queues are empty. */
static inline int pl_drain(pl_loop *loop)
{
    bool has_work = loop->ticks.size > 0 || loop->microtasks.size > 0 ||
                    loop->after_drain != NULL || loop->fatal_error != NULL;
    return has_work ? pl_drain_queues(loop) : 0;
}

/* Runs the first `count` handles of one of the loop's rings, draining after each. */
int pl_dispatch_batch(pl_loop *loop, pl_ring *ring, size_t count);

/* Drops every handle in one of the loop's rings. */
void pl_drop_all(pl_ring *ring);

#endif
