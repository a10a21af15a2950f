/* Waiting for another thread for a few microseconds without sleeping, which costs more than that.
 * A waiter that is disappointed tries ever more rarely. Nothing here needs the GIL. */
#ifndef PL_SPIN_H
#define PL_SPIN_H

#include "base/compat.h"

/* One waiter's recent luck. All zeroes is a hopeful one. */
typedef struct {
    unsigned misses; /* in a row */
    unsigned rests;  /* waits to sleep through before the next try */
} pl_spin;

/* Whether this wait should begin with a spin. */
bool pl_spin_is_worthwhile(pl_spin *spin);

/* Asks `is_over` again and again, until it says yes or some tens of microseconds have passed. */
void pl_spin_until(pl_spin *spin, bool (*is_over)(void *), void *argument);

/* A count that a loop raises when it has let go of the GIL for a spinning thread's sake. Asking for
 * the GIL any sooner would put that thread to sleep after all. */
unsigned pl_gil_offers(void);
void pl_gil_offer(void);

#endif
