/* asyncio's timers: call_at() and call_later(), in seconds of loop.time(). */
#ifndef PL_TIMERS_H
#define PL_TIMERS_H

#include "loop/handle.h"

typedef struct {
    pl_handle handle;
    double when;
    bool is_whole; /* it was given as an int, and when() gives one back */
} pl_timer;

/* loop.time(), which calls Python if it was overridden. */
int pl_timers_now(pl_loop *loop, double *now);

/* Returns a new timer, which waits once pl_timer_start() is called. */
pl_handle *pl_timer_new(pl_loop *loop, double when, PyObject *callback, PyObject *const *args,
                        Py_ssize_t count, PyObject *context);
int pl_timer_start(pl_handle *timer);

/* The earliest deadline, or infinity. */
double pl_timers_next(pl_loop *loop);

/* Moves the timers that are due to the end of the ready queue. */
int pl_timers_collect(pl_loop *loop);

/* Shows the garbage collector the timers that a run hid from it. */
void pl_timers_track(pl_loop *loop);
void pl_timers_clear(pl_loop *loop);

#endif
