/* How monitors, the watchdog and the tracer hear what the loop does.
 *
 * Every hook is optional, is called with the lock held and no exception set, and must leave none.
 * Times are on the real clock. */
#ifndef PL_OBSERVER_H
#define PL_OBSERVER_H

#include "loop/handle.h"

typedef struct pl_observer pl_observer;
typedef void (*pl_handle_hook)(pl_observer *observer, pl_handle *handle);

typedef struct {
    /* The loop starts or stops running. */
    void (*on_run)(pl_observer *observer, pl_loop *loop, bool is_running);
    /* The prepare phase. Returns the time by which poll must end, or PL_NEVER. */
    int64_t (*on_prepare)(pl_observer *observer, pl_loop *loop);
    /* After a poll that was allowed to block. */
    void (*on_wait)(pl_observer *observer, pl_loop *loop, int64_t began_ns, int64_t ended_ns);
    /* The loop was closed and has dropped this observer. */
    void (*on_close)(pl_observer *observer, pl_loop *loop);

    /* Any of these four makes every callback pay for a call. A watcher is scheduled once and
     * runs many times; an interval is scheduled anew each time. */
    pl_handle_hook on_schedule, on_cancel, on_begin, on_end;
} pl_hooks;

struct pl_observer {
    const pl_hooks *hooks;
    PyObject *owner; /* the object this struct is part of; the loop holds a reference to it */
};

int pl_observer_add(pl_loop *loop, pl_observer *observer);

/* Does nothing if it is not there. */
void pl_observer_remove(pl_loop *loop, pl_observer *observer);
void pl_observers_clear(pl_loop *loop);

void pl_observe_run(pl_loop *loop, bool is_running);
int64_t pl_observe_prepare(pl_loop *loop);
void pl_observe_wait(pl_loop *loop, int64_t began_ns, int64_t ended_ns);

static inline pl_handle_hook pl_observer_hook(const pl_observer *observer, size_t offset)
{
    return *(const pl_handle_hook *)((const char *)observer->hooks + offset);
}

void pl_observe_handle_by_all(pl_handle *handle, size_t offset);

/* Calls the handle hook at `offset` in pl_hooks. A watchdog left on alone is spared the walk. */
static inline void pl_observe_handle(pl_handle *handle, size_t offset)
{
    pl_observer *observer = handle->loop->sole_listener;
    if (observer == NULL) {
        pl_observe_handle_by_all(handle, offset);
    } else if (pl_observer_hook(observer, offset) != NULL) {
        PyObject *owner = Py_NewRef(observer->owner);
        pl_observer_hook(observer, offset)(observer, handle);
        Py_DECREF(owner);
    }
}

#define PL_OBSERVE(handle, hook)                                                                   \
    ((handle)->loop->is_observed ? pl_observe_handle(handle, offsetof(pl_hooks, hook)) : (void)0)
#define pl_observe_schedule(handle) PL_OBSERVE(handle, on_schedule)
#define pl_observe_cancel(handle) PL_OBSERVE(handle, on_cancel)

#endif
