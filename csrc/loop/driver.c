/* The phases, and when the loop waits and ends. */
#include "loop/clock.h"
#include "loop/dispatch.h"
#include "loop/module.h"
#include "loop/observer.h"
#include "loop/timeouts.h"
#include "loop/timers.h"
#include "loop/watch.h"

#include <math.h>

enum { EXTRA_PENDING_PASSES = 8, EMPTY_POLLS_BEFORE_PACING = 256, UNCLOCKED_SKIPS = 7 };
static const int64_t POLL_PACE_NS = 50000, FOLLOW_UP_NS = 2 * PL_NS_PER_MS,
                     LONGEST_WAIT_NS = PL_NS_PER_S * 24 * 3600;

/* Whether anything referenced is left, or -1. */
static int is_alive(pl_loop *loop)
{
    if (loop->references > 0 || pl_loop_has_ready_work(loop)) {
        return 1;
    }
    return pl_truth(
        pl_loop_call_method(loop, loop->shared->names._holds_work, (PyObject **)&loop, 1));
}

/* The time to the nearest timer, or PL_NEVER. As in asyncio and Node it is rounded up to a
 * millisecond, so that timers set together fall due together. */
static int time_to_timers(pl_loop *loop, int64_t *wait_ns)
{
    double now, when = pl_timers_next(loop);
    int64_t due_ns = pl_timeouts_next_ns(loop);
    *wait_ns = due_ns == PL_NEVER ? PL_NEVER : due_ns - pl_loop_now_ns(loop);
    if (when < INFINITY) {
        if (pl_timers_now(loop, &now) < 0) {
            return -1;
        }
        double left_ns = fmin(fmax(ceil((when - now) * 1e9), 0), (double)LONGEST_WAIT_NS);
        *wait_ns = Py_MIN(*wait_ns, (int64_t)left_ns);
    }
    if (*wait_ns != PL_NEVER) {
        *wait_ns = (Py_MAX(*wait_ns, 0) + PL_NS_PER_MS - 1) / PL_NS_PER_MS * PL_NS_PER_MS;
    }
    return 0;
}

/* The idle and prepare phases. Sets how long poll may wait: PL_NEVER for no limit. */
static int prepare(pl_loop *loop, bool until_idle, int64_t *timeout_ns)
{
    *timeout_ns = 0;
    loop->phase = PL_PHASE_PREPARE;
    pl_loop_after_batch(loop);
    int64_t deadline_ns = loop->observer_count > 0 ? pl_observe_prepare(loop) : PL_NEVER;
    if (pl_loop_is_busy(loop)) {
        return 0;
    }
    int alive = until_idle ? is_alive(loop) : 1;
    if (alive <= 0) {
        return alive;
    }
    loop->phase = PL_PHASE_IDLE;
    pl_loop_trim(loop);
    loop->phase = PL_PHASE_PREPARE;
    *timeout_ns = PL_NEVER;
    if (PyErr_CheckSignals() < 0 ||
        (loop->simulation == NULL && time_to_timers(loop, timeout_ns) < 0)) {
        return -1;
    }
    if (deadline_ns != PL_NEVER) {
        int64_t left_ns = deadline_ns - pl_real_ns();
        int64_t shortest_ns = loop->simulation == NULL ? 0 : 1; /* to it, 0 means busy */
        *timeout_ns = Py_MIN(*timeout_ns, Py_MAX(left_ns, shortest_ns));
    }
    if (pl_loop_is_busy(loop)) { /* from a signal handler or a finalizer */
        *timeout_ns = 0;
    }
    return 0;
}

/* A poll costs more than a callback, so a loop that is long busy with no I/O polls by the clock. */
static bool may_skip_poll(pl_loop *loop)
{
    if (loop->empty_polls < EMPTY_POLLS_BEFORE_PACING) {
        return false;
    }
    /* Even the clock costs as much as a quick callback. While iterations are that quick, most
     * check only the rough one, which is enough to notice a slow callback. */
    int64_t rough_ns = pl_rough_ns();
    if (loop->unclocked_skips > 0 && rough_ns == loop->clocked_rough_ns) {
        loop->unclocked_skips--;
        return true;
    }
    int64_t now_ns = pl_real_ns();
    loop->unclocked_skips = now_ns - loop->clocked_ns < POLL_PACE_NS / 4 ? UNCLOCKED_SKIPS : 0;
    loop->clocked_ns = now_ns;
    loop->clocked_rough_ns = rough_ns;
    if (now_ns - loop->polled_ns < POLL_PACE_NS) {
        return true;
    }
    loop->polled_ns = now_ns;
    return false;
}

/* A loop that is busy with I/O answers what it has read before it reads more. Otherwise its
 * connections split into groups that take turns, and each pays for its own polls and wake-ups.
 * The poll that is left out could only have found what arrived a moment ago. No timer may
 * overtake that, and one of Node's could fall due at any point up to the end of the iteration. */
static int should_follow_up(pl_loop *loop)
{
    int64_t wait_ns;
    if (loop->follow_ups == 0 || !loop->may_follow_up || loop->ready.size == 0 ||
        pl_real_ns() - loop->polled_ns > FOLLOW_UP_NS || pl_timeouts_next_ns(loop) != PL_NEVER) {
        return 0;
    }
    loop->follow_ups--;
    return time_to_timers(loop, &wait_ns) < 0 ? -1 : wait_ns > 0;
}

/* Returns 1 for a follow-up, which no timer may join. */
static int wait_for_io(pl_loop *loop, int64_t timeout_ns)
{
    if (loop->simulation != NULL) {
        return loop->simulation->poll(loop, timeout_ns) < 0 ? -1 : 0;
    }
    if (timeout_ns == 0 && may_skip_poll(loop)) {
        return 0;
    }
    int follows_up = timeout_ns == 0 ? should_follow_up(loop) : 0;
    if (follows_up != 0) {
        return follows_up;
    }
    int events =
        pl_watches_poll(loop, timeout_ns == PL_NEVER ? -1 : Py_MIN(timeout_ns, LONGEST_WAIT_NS));
    loop->may_follow_up = events > 0 && loop->follow_ups > 0;
    if (loop->may_follow_up) {
        loop->polled_ns = pl_real_ns();
    }
    if (events != 0 || timeout_ns != 0) {
        loop->empty_polls = 0;
    } else if (loop->empty_polls < EMPTY_POLLS_BEFORE_PACING) {
        loop->empty_polls++;
    }
    return events < 0 ? -1 : PyErr_CheckSignals();
}

/* Runs what is in a phase's queue now; anything added meanwhile waits for the next pass. */
static int run_phase(pl_loop *loop, pl_phase phase, pl_ring *queue)
{
    loop->phase = phase;
    return queue->size == 0 ? 0 : pl_dispatch_batch(loop, queue, queue->size);
}

/* Waits, fixes the batch and runs it, all but the timers at its end, which it counts. */
static int run_poll_phase(pl_loop *loop, int64_t timeout_ns, size_t *due_timers)
{
    loop->phase = PL_PHASE_POLL;
    int follows_up = wait_for_io(loop, timeout_ns);
    size_t callbacks = loop->ready.size;
    if (follows_up < 0 || (!follows_up && pl_timers_collect(loop) < 0)) {
        return -1;
    }
    *due_timers = loop->ready.size - callbacks;
    /* Signal handlers and finalizers run outside any callback, and may have queued ticks. */
    if (pl_drain(loop) < 0 || pl_dispatch_batch(loop, &loop->ready, callbacks) < 0) {
        return -1;
    }
    pl_loop_after_batch(loop);
    for (int i = 0; i < EXTRA_PENDING_PASSES && loop->pending.size > 0; i++) {
        if (run_phase(loop, PL_PHASE_PENDING, &loop->pending) < 0) {
            return -1;
        }
    }
    return 0;
}

static int run_timers_phase(pl_loop *loop, size_t due_timers)
{
    loop->phase = PL_PHASE_TIMERS;
    if (due_timers > 0 && pl_dispatch_batch(loop, &loop->ready, due_timers) < 0) {
        return -1;
    }
    int wanted = loop->simulation == NULL ? 1 : loop->simulation->before_timeouts(loop);
    return wanted <= 0 ? wanted : pl_timeouts_run(loop);
}

PL_HOT static int iterate(pl_loop *loop, bool until_idle)
{
    int64_t timeout_ns;
    size_t due_timers;
    loop->iterations++;
    bool failed = run_phase(loop, PL_PHASE_PENDING, &loop->pending) < 0 ||
                  prepare(loop, until_idle, &timeout_ns) < 0 ||
                  run_poll_phase(loop, timeout_ns, &due_timers) < 0 ||
                  run_phase(loop, PL_PHASE_CHECK, &loop->immediates) < 0 ||
                  run_phase(loop, PL_PHASE_CLOSE, &loop->closing) < 0 ||
                  run_timers_phase(loop, due_timers) < 0;
    return failed ? -1 : 0;
}

static int turn_until_stopped(pl_loop *loop)
{
    int status = pl_drain(loop); /* what an exception left behind in the last run */
    while (status == 0) {
        status = iterate(loop, false);
        if (loop->stopping) {
            break;
        }
    }
    return status;
}

/* As libuv from 1.45: timers once, then iterations, with liveness tested after each one's timers.
 * Returns whether there was anything to do. */
static int turn_until_idle(pl_loop *loop)
{
    int alive = loop->stopping ? 0 : is_alive(loop);
    if (alive <= 0) {
        return alive;
    }
    if (run_timers_phase(loop, 0) < 0) {
        return -1;
    }
    while (alive > 0 && !loop->stopping) {
        alive = iterate(loop, true) < 0 ? -1 : is_alive(loop);
    }
    return alive < 0 ? -1 : 1;
}

static int begin_turning(pl_loop *loop)
{
    if (loop->thread != PyThread_get_thread_ident() || loop->is_turning) {
        PyErr_SetString(PyExc_RuntimeError, "the loop must be running here, and between callbacks");
        return -1;
    }
    loop->is_turning = true;
    pl_loop_expect_io(loop);
    return 0;
}

static void end_turning(pl_loop *loop)
{
    loop->is_turning = false;
    loop->phase = PL_PHASE_MAIN;
}

PyObject *pl_loop_turn(pl_loop *loop, PyObject *until_idle)
{
    PL_LOCK(loop);
    if (begin_turning(loop) < 0) {
        return NULL;
    }
    int status = until_idle == Py_True ? turn_until_idle(loop) : turn_until_stopped(loop);
    end_turning(loop);
    return status < 0 ? NULL : PyBool_FromLong(status);
}

static int run_main(pl_handle *handle, PyObject *callback, PyObject *const *args, size_t count)
{
    PyObject *result = pl_loop_call(handle->loop, callback, args, count);
    Py_XSETREF(handle->loop->main_result, result);
    return result == NULL ? -1 : 0;
}

PyObject *pl_loop_call_main(pl_loop *loop, PyObject *const *args, Py_ssize_t count)
{
    static const pl_op main_op = {.queue = PL_QUEUE_MAIN, .run = run_main};
    PL_LOCK(loop);
    if (count < 2) {
        return PyErr_Format(PyExc_TypeError, "_call_main() needs a context and a callable");
    }
    if (begin_turning(loop) < 0) {
        return NULL;
    }
    pl_handle *handle = pl_handle_new(loop, NULL, &main_op, args[1], args + 2, count - 2, args[0]);
    int status = handle == NULL ? -1 : pl_dispatch(handle);
    PyObject *result = pl_or_none(loop->main_result);
    Py_CLEAR(loop->main_result);
    if (handle != NULL) {
        pl_handle_release(handle);
    }
    if (status < 0 || pl_drain(loop) < 0) {
        Py_CLEAR(result);
    }
    end_turning(loop);
    return result;
}
