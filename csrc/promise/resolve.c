/* Resolution: following a promise, a thenable, a Future or a coroutine, in JavaScript's turns. */
#include "promise/internal.h"

static int pass_on(pl_promise *promise, pl_promise *source, PyObject *unused)
{
    return pl_promise_copy_outcome(promise, source);
}

static int follow_promise(pl_promise *promise, pl_promise *unused, PyObject *other)
{
    Py_CLEAR(promise->on_value);
    Py_CLEAR(promise->context);
    pl_promise *source = pl_promise_of(promise->loop, other);
    if (source == NULL) {
        return pl_promise_reject_raised(promise);
    }
    int status = pl_promise_subscribe(source, promise, pass_on);
    Py_DECREF(source);
    return status;
}

static int follow_thenable(pl_promise *promise, pl_promise *unused, PyObject *then)
{
    Py_CLEAR(promise->on_value);
    Py_CLEAR(promise->context);
    return pl_promise_execute(promise, then);
}

static int take_future_result(pl_promise *promise, PyObject *future)
{
    pl_loop *loop = promise->loop;
    pl_promise_state *shared = pl_promise_shared(loop);
    PyObject *result = pl_loop_call_method(loop, shared->names.result, &future, 1);
    if (result == NULL && pl_error_is_exit()) {
        PyErr_SetNone(shared->cancelled_error); /* the task has stopped the loop with it already */
    }
    return pl_promise_complete(promise, result);
}

static int follow_awaitable(pl_promise *promise, pl_promise *unused, PyObject *awaitable)
{
    pl_loop *loop = promise->loop;
    Py_CLEAR(promise->on_value);
    Py_CLEAR(promise->context);
    int depth = pl_lock_suspend(&loop->lock);
    PyObject *future = PyObject_VectorcallDict(pl_promise_shared(loop)->ensure_future, &awaitable,
                                               1, loop->loop_keyword);
    pl_lock_resume(&loop->lock, depth);
    int status = future == NULL ? -1 : pl_resolver_follow(promise, future, take_future_result);
    Py_XDECREF(future);
    return status < 0 ? pl_promise_reject_raised(promise) : 0;
}

static bool is_plain(PyObject *value)
{
    return value == Py_None || PyLong_CheckExact(value) || PyUnicode_CheckExact(value) ||
           PyBytes_CheckExact(value) || PyList_CheckExact(value) || PyDict_CheckExact(value) ||
           PyTuple_CheckExact(value) || PyFloat_CheckExact(value) || PyBool_Check(value) ||
           PyType_Check(value);
}

/* Other awaitables are values: many, such as connection pools, are their own result. */
static int is_future_or_coroutine(pl_loop *loop, PyObject *value)
{
    PyAsyncMethods *methods = Py_TYPE(value)->tp_as_async;
    if (methods == NULL || methods->am_await == NULL) {
        return 0;
    }
    pl_promise_state *shared = pl_promise_shared(loop);
    int found = pl_truth(pl_loop_call(loop, shared->isfuture, &value, 1));
    return found != 0 ? found : pl_truth(pl_loop_call(loop, shared->iscoroutine, &value, 1));
}

/* Leaves __getattr__ out: a mock or a proxy has every attribute, and would never call back. */
static int find_then(pl_loop *loop, PyObject *value, PyObject **then)
{
    PyObject *name = pl_promise_shared(loop)->names.then;
    int depth = pl_lock_suspend(&loop->lock);
    if (Py_TYPE(value)->tp_getattro == PyObject_GenericGetAttr) {
        PyObject_GetOptionalAttr(value, name, then); /* the same, without making an exception */
    } else {
        *then = PyObject_GenericGetAttr(value, name);
    }
    pl_lock_resume(&loop->lock, depth);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_AttributeError)) {
        return -1;
    }
    PyErr_Clear();
    return *then != NULL && PyCallable_Check(*then);
}

static int follow_later(pl_promise *promise, PyObject *subject, pl_react follow)
{
    Py_XSETREF(promise->on_value, Py_NewRef(subject));
    return pl_promise_capture_context(promise) < 0 ? -1
                                                   : pl_promise_queue(promise, promise, follow);
}

int pl_promise_resolve(pl_promise *promise, PyObject *value)
{
    if (is_plain(value) || promise->outcome != PL_PENDING) {
        return pl_promise_fulfill(promise, value);
    }
    if (value == (PyObject *)promise) {
        PyErr_SetString(PyExc_TypeError, "a Promise cannot be resolved with itself");
        return pl_promise_reject_raised(promise);
    }
    if (pl_is_promise(promise->loop, value)) {
        return follow_later(promise, value, follow_promise);
    }
    int found = is_future_or_coroutine(promise->loop, value);
    if (found > 0) {
        return follow_later(promise, value, follow_awaitable);
    }
    PyObject *then = NULL;
    found = found < 0 ? -1 : find_then(promise->loop, value, &then);
    int status = found < 0   ? pl_promise_reject_raised(promise)
                 : found > 0 ? follow_later(promise, then, follow_thenable)
                             : pl_promise_fulfill(promise, value);
    Py_XDECREF(then);
    return status;
}

int pl_promise_complete(pl_promise *promise, PyObject *result)
{
    if (result == NULL) {
        return pl_promise_reject_raised(promise);
    }
    int status = pl_promise_resolve(promise, result);
    Py_DECREF(result);
    return status;
}

int pl_promise_execute(pl_promise *promise, PyObject *function)
{
    uint32_t pair = promise->number;
    PyObject *args[2] = {NULL};
    int status = PL_SET(args[0], pl_resolver_new(promise, pl_promise_resolve)) &&
                         PL_SET(args[1], pl_resolver_new(promise, pl_promise_reject))
                     ? pl_discard(pl_loop_call(promise->loop, function, args, 2))
                     : -1;
    if (status < 0 && promise->number == pair) {
        promise->number++;
        status = pl_promise_reject_raised(promise);
    } else if (status < 0 && !pl_error_is_exit()) {
        PyErr_Clear(); /* as in JavaScript, the first outcome stands */
        status = 0;
    }
    Py_XDECREF(args[0]);
    Py_XDECREF(args[1]);
    return status;
}

PyObject *pl_promise_refuse_foreign(pl_promise *foreign)
{
    PyErr_SetString(PyExc_RuntimeError, foreign->loop->closed
                                            ? "the Promise's loop closed before it settled"
                                            : "the Promise is pending on a different loop");
    return NULL;
}

/* The caller holds no lock. An outcome never changes, so it may be read without one afterwards. */
static int claim_foreign(pl_promise *foreign)
{
    PL_LOCK(foreign->loop);
    if (foreign->outcome == PL_PENDING) {
        return pl_discard(pl_promise_refuse_foreign(foreign));
    }
    foreign->is_handled = true;
    return 0;
}

static int copy_foreign(pl_promise *promise, pl_promise *foreign)
{
    int depth = pl_lock_suspend(&promise->loop->lock);
    int status = claim_foreign(foreign);
    pl_lock_resume(&promise->loop->lock, depth);
    return status < 0 ? -1 : pl_promise_copy_outcome(promise, foreign);
}

pl_promise *pl_promise_of(pl_loop *loop, PyObject *value)
{
    bool is_promise = pl_is_promise(loop, value);
    if (is_promise && ((pl_promise *)value)->loop == loop) {
        return (pl_promise *)Py_NewRef(value);
    }
    pl_promise *promise = pl_promise_new(loop);
    if (promise != NULL && (is_promise ? copy_foreign(promise, (pl_promise *)value)
                                       : pl_promise_resolve(promise, value)) < 0) {
        Py_CLEAR(promise);
    }
    return promise;
}
