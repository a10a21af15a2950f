/* Rejections: raising them, and reporting those that are still unhandled when a drain ends.
 *
 * asyncio.gather() and wait_for() await a promise from a task that has yet to start. So while
 * asyncio has callbacks ready, a report is put off, for a few iterations at most. */
#include "promise/internal.h"

enum { MOST_REPRIEVES = 4 };

PyObject *pl_error_with(PyObject *type, PyObject *message, PyObject *name, PyObject *value)
{
    PyObject *error = message == NULL ? NULL : PyObject_CallOneArg(type, message);
    Py_XDECREF(message);
    if (error != NULL && PyObject_SetAttr(error, name, value) < 0) {
        Py_CLEAR(error);
    }
    return error;
}

/* A new reference to an exception that stands for the reason. */
static PyObject *exception_of(pl_promise *promise)
{
    pl_promise_state *shared = pl_promise_shared(promise->loop);
    PyObject *reason = promise->result ? promise->result : Py_None;
    if (PyExceptionInstance_Check(reason)) {
        /* Each raise would otherwise add to the last one's traceback. */
        PyException_SetTraceback(reason, promise->traceback ? promise->traceback : Py_None);
        return Py_NewRef(reason);
    }
    if (PyExceptionClass_Check(reason)) {
        PyErr_SetNone(reason);
        return PyErr_GetRaisedException();
    }
    return pl_error_with(shared->rejection_error,
                         PyUnicode_FromFormat("a Promise was rejected with %.200R", reason),
                         shared->names.reason, reason);
}

void pl_rejection_raise(pl_promise *promise)
{
    PyObject *error = exception_of(promise);
    if (error != NULL && PyErr_GivenExceptionMatches(error, PyExc_StopIteration)) {
        /* Raised as it is, it would pass for the result of the await. */
        PyObject *cause = error;
        error = PyObject_CallFunction(PyExc_RuntimeError, "s",
                                      "a Promise was rejected with StopIteration");
        if (error != NULL) {
            PyException_SetCause(error, Py_NewRef(cause));
        }
        Py_DECREF(cause);
    }
    if (error != NULL) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
}

static int report(pl_promise *promise)
{
    if (promise->is_handled) {
        return 0;
    }
    pl_loop *loop = promise->loop;
    PyObject *args[] = {(PyObject *)loop,
                        Py_BuildValue("{sssNsO}", "message", "Unhandled promise rejection",
                                      "exception", exception_of(promise), "promise", promise)};
    if (args[1] == NULL) {
        return -1;
    }
    PyObject *name = pl_promise_shared(loop)->names.call_exception_handler;
    int status = pl_discard(pl_loop_call_method(loop, name, args, 2));
    Py_DECREF(args[1]);
    return status;
}

static int run_report(pl_handle *handle, PyObject *promise, PyObject *const *args, size_t count)
{
    return report((pl_promise *)promise);
}

static int run_retry(pl_handle *handle, PyObject *unused, PyObject *const *args, size_t count)
{
    pl_promise_part *waiting = pl_promise_part_of(handle->loop);
    int status = 0;
    while (status == 0 && waiting->reprieved.size > 0) {
        pl_promise *promise = pl_ring_pop(&waiting->reprieved);
        status = pl_rejection_track(promise);
        Py_DECREF(promise);
    }
    return status;
}

static const pl_op report_op = {.queue = PL_QUEUE_TICK, .run = run_report},
                   retry_op = {.queue = PL_QUEUE_READY, .run = run_retry};

static bool has_asyncio_work(pl_loop *loop)
{
    for (size_t at = loop->ready.size; at > 0; at--) {
        const pl_op *op = ((pl_handle *)pl_ring_at(&loop->ready, at - 1))->op;
        if (op->queue == PL_QUEUE_READY && op != &retry_op) {
            return true;
        }
    }
    return false;
}

static int reprieve(pl_promise_part *waiting, pl_promise *promise)
{
    pl_loop *loop = promise->loop;
    promise->reprieves++;
    if (waiting->reprieved.size == 0 &&
        pl_schedule(loop, &loop->ready, &retry_op, (PyObject *)promise, NULL, 0, NULL) < 0) {
        return -1;
    }
    return pl_ring_push_object(&waiting->reprieved, promise);
}

static int after_drain(pl_loop *loop)
{
    pl_promise_part *waiting = pl_promise_part_of(loop);
    bool may_be_awaited = waiting->fresh.size > 0 && has_asyncio_work(loop);
    int status = 0;
    while (status == 0 && waiting->fresh.size > 0) {
        pl_promise *promise = pl_ring_pop(&waiting->fresh);
        if (!promise->is_handled) {
            status = may_be_awaited && promise->reprieves < MOST_REPRIEVES
                         ? reprieve(waiting, promise)
                         : pl_schedule(loop, &loop->ticks, &report_op, (PyObject *)promise, NULL, 0,
                                       NULL);
        }
        Py_DECREF(promise);
    }
    pl_ring_trim(&waiting->fresh);
    return status;
}

int pl_rejection_track(pl_promise *promise)
{
    pl_loop *loop = promise->loop;
    pl_promise_state *shared = pl_promise_shared(loop);
    if (PyErr_GivenExceptionMatches(promise->result, shared->cancelled_error)) {
        return 0; /* as with a task, being cancelled is no error */
    }
    if (pl_loop_check_open(loop) < 0) {
        return -1;
    }
    loop->after_drain = after_drain;
    pl_loop_wake(loop);
    return pl_ring_push_object(&pl_promise_part_of(loop)->fresh, promise);
}

/* Most rejections get their handler at once, and need not be kept until the drain ends. */
void pl_rejection_forget(pl_promise *promise)
{
    promise->is_handled = true;
    pl_promise_part *waiting = pl_promise_part_of(promise->loop);
    if (waiting != NULL && !promise->loop->closed && waiting->fresh.size > 0 &&
        pl_ring_at(&waiting->fresh, waiting->fresh.size - 1) == promise) {
        waiting->fresh.size--;
        Py_DECREF(promise);
    }
}

static int report_at_close(pl_promise *promise)
{
    PL_LOCK(promise->loop);
    return report(promise);
}

/* Needs no lock for the rings, because nothing else touches those of a closed loop. */
PyObject *pl_rejections_close(pl_promise_part *waiting, PyObject *unused)
{
    int status = 0;
    while (status == 0 && waiting->reprieved.size + waiting->fresh.size > 0) {
        pl_promise *promise =
            pl_ring_pop(waiting->reprieved.size > 0 ? &waiting->reprieved : &waiting->fresh);
        status = report_at_close(promise);
        Py_DECREF(promise);
    }
    return pl_none_unless_failed(status);
}
