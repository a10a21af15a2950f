/* `await promise`. It always suspends, once: an async_function is handed the promise itself, and a
 * task a Future, which is what cancelling the task cancels. */
#include "promise/internal.h"

typedef struct {
    PyObject_HEAD
    pl_promise *promise; /* owned, and never NULL */
    pl_promise *waker;   /* owned: the reaction that holds a task's Future */
    bool has_suspended;
} awaiter;

PL_HOT static int wake_task(pl_promise *waker, pl_promise *source, PyObject *future)
{
    return pl_future_settle(waker->loop, future, Py_None, false);
}

static PyObject *future_for_task(awaiter *self)
{
    pl_loop *loop = self->promise->loop;
    PyObject *future = pl_loop_create_future(loop);
    PyObject *blocking = pl_promise_shared(loop)->names._asyncio_future_blocking;
    self->waker = future == NULL ? NULL : pl_promise_new(loop);
    if (self->waker == NULL || PyObject_SetAttr(future, blocking, Py_True) < 0) {
        Py_XDECREF(future);
        return NULL;
    }
    self->waker->on_value = Py_NewRef(future);
    if (pl_promise_subscribe(self->promise, self->waker, wake_task) < 0) {
        Py_CLEAR(future);
    }
    return future;
}

/* Returns what to yield. A task that is given None resumes through call_soon(). */
static PyObject *suspend(awaiter *self, pl_loop *running, bool is_async_function)
{
    pl_promise *promise = self->promise;
    if (is_async_function) {
        return Py_NewRef(promise);
    }
    if (promise->outcome != PL_PENDING) {
        pl_rejection_forget(promise);
        Py_RETURN_NONE;
    }
    return running != NULL && running == promise->loop ? future_for_task(self)
                                                       : pl_promise_refuse_foreign(promise);
}

static PySendResult send(PyObject *object, PyObject *unused, PyObject **result)
{
    awaiter *self = (awaiter *)object;
    pl_promise *promise = self->promise;
    pl_loop *running = pl_loop_find_running();
    int is_async_function =
        running != NULL && !self->has_suspended ? pl_async_function_is_running(running) : 0;
    *result = NULL;
    if (is_async_function < 0) {
        return PYGEN_ERROR;
    }
    PL_LOCK(promise->loop);
    if (!self->has_suspended) {
        self->has_suspended = true;
        return PL_SET(*result, suspend(self, running, is_async_function)) ? PYGEN_NEXT
                                                                          : PYGEN_ERROR;
    }
    if (promise->outcome == PL_FULFILLED) {
        *result = pl_or_none(promise->result);
        return PYGEN_RETURN;
    }
    if (promise->outcome == PL_REJECTED) {
        pl_rejection_raise(promise);
    } else {
        PyErr_SetString(PyExc_RuntimeError, "a coroutine was resumed before its Promise settled");
    }
    return PYGEN_ERROR;
}

static PyObject *next(PyObject *self)
{
    PyObject *result;
    if (send(self, Py_None, &result) == PYGEN_RETURN) {
        /* Made here, or a tuple or an exception would be taken apart. */
        PyObject *stop = PyObject_CallOneArg(PyExc_StopIteration, result);
        Py_CLEAR(result);
        if (stop != NULL) {
            PyErr_SetRaisedException(stop);
        }
    }
    return result;
}

PyObject *pl_promise_await(PyObject *promise)
{
    pl_loop *loop = ((pl_promise *)promise)->loop;
    awaiter *self = PyObject_GC_New(awaiter, pl_promise_shared(loop)->awaiter_type);
    if (self != NULL) {
        self->promise = (pl_promise *)Py_NewRef(promise);
        self->waker = NULL;
        self->has_suspended = false;
        PyObject_GC_Track(self);
    }
    return (PyObject *)self;
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((awaiter *)self)->promise);
    Py_VISIT(((awaiter *)self)->waker);
    return 0;
}

/* Waits that time out must not pile up on a promise that lives long. */
static void stop_waiting(awaiter *self)
{
    PL_LOCK(self->promise->loop);
    pl_promise_unsubscribe(self->promise, self->waker);
}

static void dealloc(PyObject *object)
{
    awaiter *self = (awaiter *)object;
    PyObject_GC_UnTrack(self);
    if (self->waker != NULL) {
        stop_waiting(self);
        Py_DECREF(self->waker);
    }
    Py_DECREF(self->promise);
    pl_object_free(object);
}

PyType_Spec pl_awaiter_spec = {
    .name = "pyloop._core.Awaiter",
    .basicsize = sizeof(awaiter),
    .flags = PL_INTERNAL_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_traverse, traverse},
                             {Py_tp_dealloc, dealloc},
                             {Py_tp_iter, PyObject_SelfIter},
                             {Py_tp_iternext, next},
                             {Py_am_send, send},
                             {0}},
};
