/* Real time, in nanoseconds. */
#ifndef PL_TIME_H
#define PL_TIME_H

#include "base/compat.h"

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
    return pl_read_clock_ns(CLOCK_MONOTONIC_COARSE);
}

static inline double pl_seconds(int64_t ns)
{
    return (double)ns / 1e9;
}

#endif
