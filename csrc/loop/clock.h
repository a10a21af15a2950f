/* The clock that a loop's timers follow: the real one, or a simulation's. */
#ifndef PL_CLOCK_H
#define PL_CLOCK_H

#include "base/time.h"
#include "loop/simulation.h"

static inline int64_t pl_simulated_ns(const pl_simulation *simulation)
{
    int64_t since_ns = simulation->real_since_ns;
    return simulation->now_ns + (since_ns == 0 ? 0 : pl_real_ns() - since_ns);
}

/* Runs no Python code and changes nothing, so observers may call it. */
static inline int64_t pl_loop_now_ns(pl_loop *loop)
{
    return loop->simulation == NULL ? pl_real_ns() : pl_simulated_ns(loop->simulation);
}

#endif
