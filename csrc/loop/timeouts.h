/* Node's timers: set_timeout() and set_interval(), in nanoseconds of the loop's clock.
 *
 * Each delay has a first-in, first-out list, and lists are ordered by the expiry that they had
 * when last looked at. A list runs all its due timers before the next one starts. */
#ifndef PL_TIMEOUTS_H
#define PL_TIMEOUTS_H

#include "loop/handle.h"

typedef struct pl_timeout {
    pl_handle handle;
    struct pl_timeout_list *list; /* the one that owns a reference to it, or NULL */
    struct pl_timeout *previous, *next;
    int64_t due_ns;
    int32_t delay_ms;
    PyObject *id; /* owned: an int, once it has been asked for */
} pl_timeout;

typedef struct pl_timeout_list {
    pl_timeout *first, *last;
    int32_t delay_ms;
    bool is_retired; /* new timers no longer find it */
} pl_timeout_list;

/* Returns a new timer that is already waiting. */
pl_timeout *pl_timeout_start(pl_loop *loop, bool repeats, int32_t delay_ms, PyObject *callback,
                             PyObject *const *args, Py_ssize_t count);

/* Starts the full delay again, unless the timer was cleared. */
int pl_timeout_refresh(pl_timeout *timeout);

/* Returns a new reference to the number that clear_timeout() accepts in its place. */
PyObject *pl_timeout_id(pl_timeout *timeout);

/* When the earliest list wants to be looked at, or PL_NEVER. */
int64_t pl_timeouts_next_ns(pl_loop *loop);

/* One pass: runs what was due at its start. */
int pl_timeouts_run(pl_loop *loop);
int pl_timeouts_traverse(pl_loop *loop, visitproc visit, void *arg);
void pl_timeouts_clear(pl_loop *loop);

#endif
