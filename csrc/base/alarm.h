/* The platform seam for a timer that one thread sleeps on and another moves without waking it.
 * An alarm is a descriptor, and close() ends it. */
#ifndef PL_ALARM_H
#define PL_ALARM_H

#include "base/compat.h"

/* Returns -1 with errno set if it fails. */
int pl_alarm_open(void);

/* Replaces the time, on the clock of pl_real_ns(), at which it rings. */
void pl_alarm_set(int alarm, int64_t when_ns);

/* Sleeps until it rings. Returns false if the program has closed the descriptor. */
bool pl_alarm_wait(int alarm);

#endif
