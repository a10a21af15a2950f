/* What the health tools' files share. */
#ifndef PL_HEALTH_H
#define PL_HEALTH_H

#include "loop/observer.h"

extern PyType_Spec pl_delay_sampler_spec, pl_watchdog_spec;

/* Checks a resolution or a threshold. The limit keeps sums of times far from overflow. */
int pl_check_period(int64_t period_ns);

static inline bool pl_loop_runs_here(const pl_loop *loop)
{
    return loop != NULL && loop == pl_loop_find_running();
}

#endif
