/* What the tracer writes for each thing that the loop does.
 *
 * Naming a callback can run Python code, so each entry is completed before the log is touched. */
#include "base/time.h"
#include "loop/timeouts.h"
#include "loop/timers.h"
#include "observe/trace_log.h"

#include <math.h>

static const double FARTHEST_NS = 4e18; /* leaves room to add a shift */

static pl_recorder *recorder_of(pl_observer *observer)
{
    return (pl_recorder *)observer->owner;
}

/* On the loop's clock. A timer that follows a user's own time() has no place on it. */
static int64_t due_ns(pl_handle *handle)
{
    pl_loop *loop = handle->loop;
    if (Py_IS_TYPE(handle, loop->shared->timeout_type)) {
        return ((pl_timeout *)handle)->due_ns;
    }
    bool follows_clock = !loop->has_custom_time || loop->simulation != NULL;
    if (Py_IS_TYPE(handle, loop->shared->timer_type) && follows_clock) {
        double when_ns = ((pl_timer *)handle)->when * 1e9;
        return fabs(when_ns) < FARTHEST_NS ? llround(when_ns) : PL_TRACE_NO_TIME;
    }
    return PL_TRACE_NO_TIME;
}

void pl_trace_note_waiting(pl_recorder *recorder, pl_handle *handle, pl_trace_kind kind)
{
    /* A watcher that only collects is the loop's own, and never runs. */
    if (handle->op->collect != NULL || !pl_log_reserve(recorder)) {
        return;
    }
    pl_trace_entry entry = pl_log_new_entry(kind, handle);
    entry.until_ns = due_ns(handle);
    if (kind == PL_TRACE_SCHEDULE) {
        pl_trace_locate(recorder, &entry);
    }
    pl_trace_describe(recorder, handle, &entry);
    pl_log_append(recorder, handle->loop, &entry);
}

PL_HOT static void on_schedule(pl_observer *observer, pl_handle *handle)
{
    pl_trace_note_waiting(recorder_of(observer), handle, PL_TRACE_SCHEDULE);
}

static void on_cancel(pl_observer *observer, pl_handle *handle)
{
    if (handle->origin != 0) {
        pl_log_note(recorder_of(observer), handle->loop, PL_TRACE_CANCEL, handle);
    }
}

PL_HOT static void on_begin(pl_observer *observer, pl_handle *handle)
{
    pl_recorder *recorder = recorder_of(observer);
    pl_log_end_poll(recorder, handle->loop, false);
    if (pl_log_reserve(recorder)) {
        pl_trace_entry entry = pl_log_new_entry(PL_TRACE_RUN, handle);
        pl_trace_describe(recorder, handle, &entry);
        pl_log_append(recorder, handle->loop, &entry);
    }
}

PL_HOT static void on_end(pl_observer *observer, pl_handle *handle)
{
    pl_log_end_callback(recorder_of(observer), handle->loop);
}

static void on_run(pl_observer *observer, pl_loop *loop, bool is_running)
{
    pl_log_end_poll(recorder_of(observer), loop, false);
}

static int64_t on_prepare(pl_observer *observer, pl_loop *loop)
{
    pl_log_begin_poll(recorder_of(observer), loop);
    return PL_NEVER;
}

static void on_wait(pl_observer *observer, pl_loop *loop, int64_t began_ns, int64_t ended_ns)
{
    if (loop->simulation == NULL) {
        pl_log_end_poll(recorder_of(observer), loop, true);
    }
}

static void on_close(pl_observer *observer, pl_loop *loop)
{
    pl_log_note(recorder_of(observer), loop, PL_TRACE_CLOSE, NULL);
    Py_XDECREF(pl_log_forget(recorder_of(observer), loop));
}

const pl_hooks pl_trace_hooks = {
    .on_run = on_run,
    .on_prepare = on_prepare,
    .on_wait = on_wait,
    .on_close = on_close,
    .on_schedule = on_schedule,
    .on_cancel = on_cancel,
    .on_begin = on_begin,
    .on_end = on_end,
};
