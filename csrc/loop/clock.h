/* Time: the real monotonic clock, and the one that a loop's timers follow. */
#ifndef PL_CLOCK_H
#define PL_CLOCK_H

#include "loop/simulation.h"

#include <time.h>

#define PL_NS_PER_MS INT64_C(1000000)
#define PL_NS_PER_S INT64_C(1000000000)
#define PL_NEVER INT64_MAX

static inline int64_t pl_read_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (now.tv_sec * PL_NS_PER_S) + now.tv_nsec;
}

/* The clock of time.monotonic_ns(). */
static inline int64_t pl_real_ns(void)
{
    return pl_read_clock_ns(CLOCK_MONOTONIC);
}

/* Several times cheaper, and good to a few milliseconds. */
static inline int64_t pl_rough_ns(void)
{
#ifdef CLOCK_MONOTONIC_COARSE
    return pl_read_clock_ns(CLOCK_MONOTONIC_COARSE);
#else
    return pl_real_ns();
#endif
}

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

static inline double pl_seconds(int64_t ns)
{
    return (double)ns / 1e9;
}

#endif
