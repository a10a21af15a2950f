/* Running callbacks: contexts, errors, debug mode, observers, and the drain that follows each. */
#include "loop/dispatch.h"
#include "base/time.h"
#include "loop/observer.h"
#include "loop/packing.h"

static const int64_t INTERRUPT_CHECK_NS = 100 * PL_NS_PER_MS, STARVATION_NS = PL_NS_PER_S;

/* For a `context` argument that is not a Context but has a run() method, as asyncio allows. */
PL_COLD static int call_through_run(pl_loop *loop, PyObject *context, PyObject *callback,
                                    PyObject *const *args, size_t count)
{
    PyObject **all = PyMem_New(PyObject *, count + 2);
    if (all == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    all[0] = context;
    all[1] = callback;
    memcpy(all + 2, args, count * sizeof *all);
    int status = pl_discard(pl_loop_call_method(loop, loop->shared->names.run, all, count + 2));
    PyMem_Free(all);
    return status;
}

static int call_in_context(pl_handle *handle, PyObject *context)
{
    /* The callback may cancel its own handle, which drops all of these. The slot before the
     * arguments lets a bound method put `self` there without copying them. */
    PyObject *callback = Py_NewRef(handle->callback), *held[1 + PL_INLINE_ARGS] = {NULL};
    PyObject *const *args = held + 1;
    size_t count = 0, held_count = 0, offset = PY_VECTORCALL_ARGUMENTS_OFFSET;
    if (handle->arg_count != PL_ARGS_IN_TUPLE) {
        for (; count < handle->arg_count; count++) {
            held[++held_count] = Py_NewRef(pl_handle_arg(handle, count));
        }
    } else if (handle->all_args != NULL && PyTuple_Check(handle->all_args)) {
        held[++held_count] = Py_NewRef(handle->all_args);
        args = PySequence_Fast_ITEMS(handle->all_args);
        count = (size_t)PyTuple_GET_SIZE(handle->all_args);
        offset = 0;
    }

    int status = -1;
    if (!PyContext_CheckExact(context) && handle->op->run == NULL) {
        status = call_through_run(handle->loop, context, callback, args, count);
    } else if (PyContext_Enter(context) == 0) {
        status = handle->op->run != NULL
                     ? handle->op->run(handle, callback, args, count)
                     : pl_discard(pl_loop_call(handle->loop, callback, args, count | offset));
        status |= PyContext_Exit(context);
    }
    Py_DECREF(callback);
    for (; held_count > 0; held_count--) {
        Py_DECREF(held[held_count]);
    }
    return status;
}

/* Most programs set no context variable. Their callbacks share one empty context for as long as
 * none of them changes it or keeps it. */
static int call(pl_handle *handle)
{
    pl_loop *loop = handle->loop;
    bool is_borrowing = handle->context == NULL;
    if (is_borrowing) {
        handle->context = loop->spare_context;
        loop->spare_context = NULL;
    }
    PyObject *context = handle->context ? Py_NewRef(handle->context) : pl_handle_context(handle);
    if (context == NULL) {
        return -1;
    }
    int status = handle->callback == NULL ? 0 : call_in_context(handle, context);
    is_borrowing &= handle->context == context && status == 0;
    Py_DECREF(context);
    if (is_borrowing && pl_is_unshared(context) && pl_context_is_empty(context)) {
        handle->context = NULL;
        Py_XSETREF(loop->spare_context, context);
    }
    return status;
}

static PyObject *report(pl_handle *handle, PyObject *method, PyObject *detail)
{
    PyObject *args[] = {(PyObject *)handle->loop, (PyObject *)handle, detail};
    return pl_loop_call_method(handle->loop, method, args, 3);
}

static PyObject *report_duration(pl_handle *handle, PyObject *method, int64_t duration_ns)
{
    PyObject *seconds = PyFloat_FromDouble(pl_seconds(duration_ns));
    PyObject *result = seconds == NULL ? NULL : report(handle, method, seconds);
    Py_XDECREF(seconds);
    return result;
}

/* Hands the raised exception to the handler, which sees it in sys.exc_info() as on asyncio. */
PL_COLD static int report_error(pl_handle *handle)
{
    if (pl_error_is_exit()) {
        return -1;
    }
    pl_except caught = pl_except_begin();
    int status =
        pl_discard(report(handle, handle->loop->shared->names._report_error, caught.error));
    pl_except_end(caught);
    return status;
}

static int finish(pl_handle *handle, int status)
{
    return status < 0 ? report_error(handle) : 0;
}

PL_NOINLINE static int call_watched(pl_handle *handle)
{
    pl_loop *loop = handle->loop;
    int64_t began_ns = loop->debug ? pl_real_ns() : 0;
    PL_OBSERVE(handle, on_begin);
    int status = finish(handle, call(handle));
    PyObject *error = status < 0 ? PyErr_GetRaisedException() : NULL;
    PL_OBSERVE(handle, on_end);
    if (error != NULL) {
        PyErr_SetRaisedException(error);
    } else if (began_ns != 0) {
        status = pl_discard(
            report_duration(handle, loop->shared->names._report_slow, pl_real_ns() - began_ns));
    }
    return status;
}

int pl_dispatch(pl_handle *handle)
{
    if (handle->cancelled) {
        return 0;
    }
    pl_loop *loop = handle->loop;
    loop->callbacks++;
    __atomic_store_n(&loop->current, handle, __ATOMIC_RELEASE); /* a watchdog reads it unlocked */
    handle->is_running = true;
    int status =
        loop->debug || loop->is_observed ? call_watched(handle) : finish(handle, call(handle));
    handle->is_running = false;
    __atomic_store_n(&loop->current, NULL, __ATOMIC_RELAXED);
    return status;
}

typedef struct {
    uint64_t jobs;
    int64_t began_ns, check_ns;
    bool was_reported;
} drain_progress;

/* Keeps a long drain interruptible, and says once that it starves the loop. */
PL_COLD static int supervise(pl_handle *handle, drain_progress *progress)
{
    pl_loop *loop = handle->loop;
    int64_t now_ns = pl_rough_ns();
    if (progress->began_ns == 0) {
        progress->began_ns = now_ns;
        progress->check_ns = now_ns + INTERRUPT_CHECK_NS;
    }
    if (now_ns < progress->check_ns) {
        return 0;
    }
    progress->check_ns = now_ns + INTERRUPT_CHECK_NS;
    if (loop->was_interrupted) {
        /* The chain that Ctrl-C was meant to end has resumed, and would block the clean-up. */
        pl_drop_all(&loop->ticks);
        pl_drop_all(&loop->microtasks);
        return 0;
    }
    /* Calling Python also lets signal handlers and other threads run. */
    PyObject *self = (PyObject *)loop;
    if (pl_discard(pl_loop_call_method(loop, loop->shared->names._check_interrupt, &self, 1)) < 0) {
        return -1;
    }
    int64_t lasted_ns = now_ns - progress->began_ns;
    if (lasted_ns < STARVATION_NS || progress->was_reported) {
        return 0;
    }
    progress->was_reported = true;
    return pl_discard(report_duration(handle, loop->shared->names._report_starvation, lasted_ns));
}

static int drain_ring(pl_loop *loop, pl_ring *ring, drain_progress *progress)
{
    int status = 0;
    while (status == 0 && ring->size > 0 && loop->fatal_error == NULL) {
        pl_handle *handle = pl_ring_pop(ring);
        status = pl_dispatch(handle);
        progress->jobs++;
        if (status == 0 && (progress->jobs < 16 || progress->jobs % 16 == 0)) {
            status = supervise(handle, progress);
        }
        pl_handle_release(handle);
    }
    return status;
}

PL_HOT PL_NOINLINE int pl_drain_queues(pl_loop *loop)
{
    drain_progress progress = {0};
    int status = 0;
    while (status == 0 && loop->fatal_error == NULL) {
        int (*after_drain)(pl_loop *) = loop->after_drain;
        if (loop->ticks.size > 0 || loop->microtasks.size > 0) {
            status = drain_ring(loop, &loop->ticks, &progress) < 0
                         ? -1
                         : drain_ring(loop, &loop->microtasks, &progress);
        } else if (after_drain != NULL) {
            loop->after_drain = NULL;
            status = after_drain(loop);
        } else {
            loop->was_interrupted = false;
            return 0;
        }
    }
    if (status == 0) {
        PyErr_SetRaisedException(loop->fatal_error);
        loop->fatal_error = NULL;
    }
    loop->was_interrupted = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
    return -1;
}

PL_HOT PL_NOINLINE int pl_dispatch_batch(pl_loop *loop, pl_ring *ring, size_t count)
{
    enum { CACHED_HANDLES = 4096, AHEAD = 8 };
    for (; count > 0 && ring->size > 0; count--) {
        if (ring->size > CACHED_HANDLES) {
            pl_handle *later = pl_ring_at(ring, AHEAD);
            __builtin_prefetch(later, 1);
            __builtin_prefetch(&later->source_traceback, 1);
            __builtin_prefetch(&later->op, 1);
        }
        if (((pl_handle *)pl_ring_at(ring, 0))->is_placeholder && pl_unpack(loop, 0) < 0) {
            return -1;
        }
        pl_handle *handle = pl_ring_pop(ring);
        if (ring == &loop->immediates) {
            pl_handle_set_active(handle, false);
        }
        int status = pl_dispatch(handle);
        pl_handle_release(handle);
        if (status < 0 || pl_drain(loop) < 0) {
            return -1;
        }
    }
    return 0;
}

void pl_drop_all(pl_ring *ring)
{
    pl_ring dropped = *ring;
    *ring = (pl_ring){0};
    while (dropped.size > 0) {
        pl_handle *handle = pl_ring_pop(&dropped);
        if (handle->op->queue == PL_QUEUE_IMMEDIATE) {
            pl_handle_set_active(handle, false);
        }
        pl_handle_track(handle);
        Py_DECREF(handle);
    }
    pl_ring_free(&dropped);
}
