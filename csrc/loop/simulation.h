/* The seam through which a simulation takes over a loop's clock and its waiting. */
#ifndef PL_SIMULATION_H
#define PL_SIMULATION_H

#include "loop/loop.h"

/* The functions are called with the lock held, and fail by returning -1 with an exception set. */
typedef struct pl_simulation {
    int64_t now_ns;
    int64_t real_since_ns; /* unless 0, the real time that has passed since then is added */

    /* Stands in for poll. The timeout is 0 if the loop has work or is about to end. Otherwise it
     * is the real time that observers allow, or PL_NEVER, and takes no account of timers. */
    int (*poll)(pl_loop *loop, int64_t timeout_ns);
    /* Comes straight before each pass over Node's timers, and says whether to make it. */
    int (*before_timeouts)(pl_loop *loop);
} pl_simulation;

/* Whether the next poll must not wait. */
static inline bool pl_loop_is_busy(const pl_loop *loop)
{
    return pl_loop_has_ready_work(loop) || loop->stopping;
}

#endif
