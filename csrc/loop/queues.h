/* What is done to all of a loop's queues at once: its rings, its timers and its watches. */
#ifndef PL_QUEUES_H
#define PL_QUEUES_H

#include "loop/loop.h"

/* Shows the collector the handles in the rings, since a loop that has stopped can become garbage.
 */
void pl_queues_track(pl_loop *loop);

/* Visits every waiting handle, and whatever else the watches own. */
int pl_queues_traverse(pl_loop *loop, visitproc visit, void *arg);

/* Drops all that a closed loop was waiting for. */
void pl_queues_clear(pl_loop *loop);

#endif
