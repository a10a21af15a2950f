#include "loop/timers.h"
#include "loop/clock.h"
#include "loop/observer.h"

#include <math.h>

static const double CLOCK_RESOLUTION = 1e-9;
static const double SURELY_LATER = 0.25; /* than the rough clock, which is a few ms behind */

static bool is_cancelled(void *timer)
{
    return ((pl_handle *)timer)->cancelled;
}

static void drop(void *timer)
{
    pl_handle_set_active(timer, false);
    if (!pl_is_unshared(timer)) {
        pl_handle_track(timer);
    }
    Py_DECREF((PyObject *)timer);
}

static void on_cancel(pl_handle *timer)
{
    if (timer->is_active && !timer->loop->closed) {
        pl_agenda_abandon(&timer->loop->timers, timer, is_cancelled, drop);
    }
}

static const pl_op timer_op = {.queue = PL_QUEUE_TIMER, .on_cancel = on_cancel};

int pl_timers_now(pl_loop *loop, double *now)
{
    if (!loop->has_custom_time) {
        *now = pl_seconds(pl_loop_now_ns(loop));
        return 0;
    }
    PyObject *time = pl_loop_call_method(loop, loop->shared->names.time, (PyObject **)&loop, 1);
    *now = time == NULL ? -1 : PyFloat_AsDouble(time);
    Py_XDECREF(time);
    return PyErr_Occurred() ? -1 : 0;
}

pl_handle *pl_timer_new(pl_loop *loop, double when, PyObject *callback, PyObject *const *args,
                        Py_ssize_t count, PyObject *context)
{
    pl_handle *timer =
        pl_handle_new(loop, loop->shared->timer_type, &timer_op, callback, args, count, context);
    if (timer != NULL) {
        ((pl_timer *)timer)->when = when;
    }
    return timer;
}

/* Like its other handles, a running loop's timers are hidden from the garbage collector, but only
 * once the run has started enough of them to pay for the search that ends it. */
static void track_unless_hidden(pl_handle *timer)
{
    pl_loop *loop = timer->loop;
    if (loop->thread != 0 && 2 * ++loop->timers_started >= pl_agenda_size(&loop->timers)) {
        loop->has_hidden_timers = true;
    } else {
        pl_handle_track(timer);
    }
}

void pl_timers_track(pl_loop *loop)
{
    for (size_t i = 0; loop->has_hidden_timers && i < pl_agenda_size(&loop->timers); i++) {
        pl_handle_track(pl_agenda_at(&loop->timers, i));
    }
    loop->has_hidden_timers = false;
    loop->timers_started = 0;
}

int pl_timer_start(pl_handle *timer)
{
    pl_observe_schedule(timer);
    if (timer->cancelled) {
        pl_handle_track(timer);
        return 0;
    }
    /* NaN is not in the future, so asyncio runs it at once. */
    double when = ((pl_timer *)timer)->when;
    if (pl_loop_check_open(timer->loop) < 0 ||
        pl_agenda_push(&timer->loop->timers, isnan(when) ? -INFINITY : when, timer) < 0) {
        return -1;
    }
    Py_INCREF(timer);
    pl_handle_set_active(timer, true);
    track_unless_hidden(timer);
    return 0;
}

static const pl_entry *first_live(pl_agenda *timers)
{
    const pl_entry *first;
    /* The count spares a cache miss on each timer when none was cancelled. */
    while ((first = pl_agenda_peek(timers)) != NULL && timers->dead > 0 &&
           is_cancelled(first->item)) {
        timers->dead--;
        drop(pl_agenda_pop(timers));
    }
    return first;
}

double pl_timers_next(pl_loop *loop)
{
    const pl_entry *first = first_live(&loop->timers);
    return first == NULL ? INFINITY : first->time;
}

int pl_timers_collect(pl_loop *loop)
{
    double now;
    const pl_entry *first = pl_agenda_peek(&loop->timers);
    if (first == NULL || (!loop->has_custom_time && loop->simulation == NULL &&
                          first->time > pl_seconds(pl_rough_ns()) + SURELY_LATER)) {
        return 0;
    }
    if (pl_timers_now(loop, &now) < 0) {
        return -1;
    }
    while ((first = first_live(&loop->timers)) != NULL && first->time <= now + CLOCK_RESOLUTION) {
        if (pl_ring_push(&loop->ready, first->item) < 0) {
            return -1;
        }
        pl_handle_set_active(pl_agenda_pop(&loop->timers), false);
    }
    return 0;
}

void pl_timers_clear(pl_loop *loop)
{
    pl_agenda_clear(&loop->timers, drop);
}
