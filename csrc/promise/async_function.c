/* Driving a coroutine as JavaScript drives an async function. Its promise is the reaction that
 * resumes it, and keeps the coroutine in on_value and its one context in `context`. */
#include "promise/internal.h"

static _Thread_local pl_loop *stepping; /* borrowed: the loop of the step on this thread's stack */

static int step(pl_promise *promise, pl_promise *unused, PyObject *coroutine);

int pl_async_function_is_running(pl_loop *loop)
{
    if (stepping != loop) {
        return 0;
    }
    /* The step may have started a task eagerly. */
    PyObject *task = PyObject_CallOneArg(pl_promise_shared(loop)->current_task, (PyObject *)loop);
    bool is_none = task == Py_None;
    return pl_discard(task) < 0 ? -1 : is_none;
}

static int resume_after_future(pl_promise *promise, PyObject *future)
{
    return pl_promise_queue(promise, promise, step);
}

static int wait_for_future(pl_promise *promise, PyObject *future)
{
    pl_loop *loop = promise->loop;
    pl_promise_state *shared = pl_promise_shared(loop);
    int is_future = pl_truth(pl_loop_call(loop, shared->isfuture, &future, 1));
    if (is_future == 0) {
        PyErr_Format(PyExc_RuntimeError,
                     "an async_function can await promises and asyncio's awaitables, but got %R",
                     future);
    }
    if (is_future <= 0 ||
        PyObject_SetAttr(future, shared->names._asyncio_future_blocking, Py_False) < 0) {
        return -1;
    }
    PyObject *owner = pl_loop_call_method(loop, shared->names.get_loop, &future, 1);
    bool is_ours = owner == (PyObject *)loop;
    if (pl_discard(owner) < 0) {
        return -1;
    }
    if (!is_ours) {
        PyErr_Format(PyExc_RuntimeError, "%R is attached to a different loop", future);
        return -1;
    }
    return pl_resolver_follow(promise, future, resume_after_future);
}

static int wait_for(pl_promise *promise, PyObject *yielded)
{
    if (yielded == Py_None) { /* asyncio.sleep(0), which is meant to let I/O run */
        return pl_promise_queue_soon(promise, step);
    }
    if (!pl_is_promise(promise->loop, yielded)) {
        return wait_for_future(promise, yielded);
    }
    pl_promise *source = pl_promise_of(promise->loop, yielded);
    int status = source == NULL ? -1 : pl_promise_subscribe(source, promise, step);
    Py_XDECREF(source);
    return status;
}

static PySendResult throw_into(pl_loop *loop, PyObject *coroutine, PyObject **result)
{
    PyObject *error = PyErr_GetRaisedException();
    *result = PyObject_CallMethodOneArg(coroutine, pl_promise_shared(loop)->names.throw, error);
    Py_DECREF(error);
    if (*result != NULL) {
        return PYGEN_NEXT;
    }
    if (PyErr_ExceptionMatches(PyExc_StopIteration)) {
        PyObject *stop = PyErr_GetRaisedException();
        *result = PyObject_GetAttrString(stop, "value");
        Py_DECREF(stop);
    }
    return *result != NULL ? PYGEN_RETURN : PYGEN_ERROR;
}

/* Runs to the next await. With `failed`, the exception being raised is thrown in. */
static PySendResult advance(pl_loop *loop, PyObject *coroutine, bool failed, PyObject **result)
{
    pl_loop *outer = stepping;
    stepping = loop;
    int depth = pl_lock_suspend(&loop->lock);
    PySendResult status =
        failed ? throw_into(loop, coroutine, result) : PyIter_Send(coroutine, Py_None, result);
    pl_lock_resume(&loop->lock, depth);
    stepping = outer;
    if (status == PYGEN_ERROR && !PyErr_Occurred()) {
        PyErr_NoMemory(); /* CPython drops the exception if it cannot allocate the frame's object */
    }
    return status;
}

static int step(pl_promise *promise, pl_promise *unused, PyObject *coroutine)
{
    PyObject *result;
    bool failed = false;
    while (advance(promise->loop, coroutine, failed, &result) == PYGEN_NEXT) {
        failed = wait_for(promise, result) < 0;
        Py_DECREF(result);
        if (!failed) {
            return 0;
        }
    }
    Py_CLEAR(promise->on_value);
    Py_CLEAR(promise->context);
    return pl_promise_complete(promise, result);
}

static int first_step(pl_promise *promise, PyObject *coroutine)
{
    PyObject *context = PyContext_CopyCurrent();
    int status = context == NULL ? -1 : PyContext_Enter(context);
    if (status == 0) {
        promise->on_value = Py_NewRef(coroutine);
        promise->context = Py_NewRef(context);
        status = step(promise, promise, coroutine);
        status |= PyContext_Exit(context);
    }
    Py_XDECREF(context);
    return status;
}

/* The caller's task is set aside, or asyncio.timeout() in the first step would cancel it. */
static int start_outside(PyObject *task, pl_promise *promise, PyObject *coroutine)
{
    pl_loop *loop = promise->loop;
    pl_promise_state *shared = pl_promise_shared(loop);
    PyObject *args[] = {(PyObject *)loop, task};
    if (pl_discard(pl_loop_call(loop, shared->leave_task, args, 2)) < 0) {
        return -1;
    }
    PyObject *error = first_step(promise, coroutine) < 0 ? PyErr_GetRaisedException() : NULL;
    int status = pl_discard(pl_loop_call(loop, shared->enter_task, args, 2));
    if (error != NULL) {
        PyErr_SetRaisedException(error);
        return -1;
    }
    return status;
}

PyObject *pl_async_function_start(PyObject *module, PyObject *coroutine)
{
    pl_loop *loop = pl_loop_running("async_function");
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_promise_state *shared = pl_promise_shared(loop);
    int is_coroutine = PyCoro_CheckExact(coroutine)
                           ? 1
                           : pl_truth(pl_loop_call(loop, shared->iscoroutine, &coroutine, 1));
    if (is_coroutine == 0) {
        PyErr_Format(PyExc_TypeError,
                     "async_function() needs an `async def`, but calling it gave %s",
                     Py_TYPE(coroutine)->tp_name);
    }
    PyObject *task =
        is_coroutine > 0 ? pl_loop_call(loop, shared->current_task, (PyObject **)&loop, 1) : NULL;
    pl_promise *promise = task == NULL ? NULL : pl_promise_new(loop);
    if (promise != NULL && (task == Py_None ? first_step(promise, coroutine)
                                            : start_outside(task, promise, coroutine)) < 0) {
        Py_CLEAR(promise);
    }
    Py_XDECREF(task);
    return (PyObject *)promise;
}
