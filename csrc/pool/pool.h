/* A loop's jobs on libuv's thread pool. Call everything here with the loop's lock held.
 *
 * A job's PL_QUEUE_POOL handle is made when the job is submitted, and keeps a script alive from
 * then on. Poll appends it to the ready queue once the job has finished. */
#ifndef PL_POOL_H
#define PL_POOL_H

#include "loop/handle.h"

/* How many jobs are waiting or running. Each wakes a blocking poll when it finishes. */
Py_ssize_t pl_pool_outstanding(pl_loop *loop);

/* Cancels the handle of every job that has not reached the ready queue. Jobs that have not begun
 * never do, except those that change files. */
int pl_pool_drop(pl_loop *loop);

#endif
