/* The thread pool's statistics, for the whole process. Any thread may count, without the GIL. */
#ifndef PL_STATS_H
#define PL_STATS_H

#include "base/python.h"

/* Returns a new tuple: size, busy, queued, completed, total and longest wait in nanoseconds. */
PyObject *pl_stats_read(void);

/* A job is counted as queued, and then either withdrawn or begun and ended. */
void pl_stats_count_queued(void);
void pl_stats_count_withdrawn(void);
void pl_stats_count_begun(int64_t waited_ns);
void pl_stats_count_ended(void);

void pl_stats_reset(void);

#endif
