/* A loop's jobs on libuv's thread pool. Call everything here with the loop's lock held.
 *
 * A job's PL_QUEUE_POOL handle is made when the job is submitted, and keeps a script alive from
 * then on. Poll appends it to the ready queue once the job has finished. */
#ifndef PL_POOL_H
#define PL_POOL_H

#include "loop/handle.h"

/* How many jobs are waiting or running. Each wakes a blocking poll when it finishes. */
Py_ssize_t pl_pool_outstanding(pl_loop *loop);

/* Whether the handle is that of a job which may take only half of the threads. */
bool pl_pool_is_slow(const pl_handle *handle);

#endif
