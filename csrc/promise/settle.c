/* Settling a promise, its list of reactions, and the microtasks that run them. */
#include "loop/observer.h"
#include "promise/internal.h"

static int run_reaction(pl_handle *handle, PyObject *subject, PyObject *const *args, size_t count)
{
    pl_loop *loop = handle->loop;
    pl_promise *reaction = (pl_promise *)args[0];
    if (reaction->react == NULL || !pl_is_promise(loop, args[1])) {
        PyErr_SetString(PyExc_TypeError, "the arguments of a promise's handle were replaced");
        return -1;
    }
    pl_react react = reaction->react;
    reaction->react = NULL;
    return react(reaction, (pl_promise *)args[1], subject);
}

static const pl_op microtask_op = {.queue = PL_QUEUE_MICROTASK, .run = run_reaction},
                   ready_op = {.queue = PL_QUEUE_READY, .run = run_reaction};

static int enqueue(pl_promise *reaction, pl_promise *source, pl_ring *ring, const pl_op *op)
{
    pl_loop *loop = reaction->loop;
    PyObject *subject = source->outcome == PL_REJECTED && reaction->on_error != NULL
                            ? reaction->on_error
                            : reaction->on_value;
    PyObject *args[] = {(PyObject *)reaction, (PyObject *)source};
    /* Given no context, the handle would copy that of whoever settled the source. */
    pl_handle *handle =
        pl_handle_new(loop, NULL, op, subject ? subject : Py_None, args, 2, Py_None);
    if (handle == NULL) {
        return -1;
    }
    Py_SETREF(handle->context, Py_XNewRef(reaction->context));
    pl_observe_schedule(handle);
    int status = pl_handle_enqueue(handle, ring);
    Py_DECREF(handle);
    pl_loop_wake(loop);
    return status;
}

int pl_promise_queue(pl_promise *reaction, pl_promise *source, pl_react react)
{
    reaction->react = react;
    return enqueue(reaction, source, &reaction->loop->microtasks, &microtask_op);
}

int pl_promise_queue_soon(pl_promise *reaction, pl_react react)
{
    reaction->react = react;
    return enqueue(reaction, reaction, &reaction->loop->ready, &ready_op);
}

int pl_promise_subscribe(pl_promise *source, pl_promise *reaction, pl_react react)
{
    if (source->outcome == PL_REJECTED) {
        pl_rejection_forget(source);
    }
    if (source->outcome != PL_PENDING) {
        return pl_promise_queue(reaction, source, react);
    }
    if (pl_loop_check_open(source->loop) < 0) {
        return -1;
    }
    source->is_handled = true;
    reaction->react = react;
    Py_INCREF(reaction);
    if (source->first == NULL) {
        source->first = reaction;
    } else {
        reaction->previous = source->first->previous;
        reaction->previous->next = reaction;
    }
    source->first->previous = reaction;
    return 0;
}

/* The caller takes over the list's reference. */
static void unlink_reaction(pl_promise *source, pl_promise *reaction)
{
    pl_promise *next = reaction->next, *previous = reaction->previous;
    (next != NULL ? next : source->first)->previous = previous;
    if (reaction == source->first) {
        source->first = next;
    } else {
        previous->next = next;
    }
    reaction->next = reaction->previous = NULL;
}

void pl_promise_unsubscribe(pl_promise *source, pl_promise *reaction)
{
    if (reaction->previous != NULL) {
        unlink_reaction(source, reaction);
        Py_DECREF(reaction);
    }
}

void pl_promise_drop_reactions(pl_promise *source)
{
    while (source->first != NULL) {
        pl_promise *reaction = source->first;
        unlink_reaction(source, reaction);
        Py_DECREF(reaction);
    }
}

static int settle(pl_promise *promise, pl_outcome outcome, PyObject *result)
{
    promise->outcome = outcome;
    promise->result = Py_NewRef(result);
    int status = outcome == PL_REJECTED && !promise->is_handled ? pl_rejection_track(promise) : 0;
    while (status == 0 && promise->first != NULL) {
        pl_promise *reaction = promise->first;
        unlink_reaction(promise, reaction);
        status = enqueue(reaction, promise, &promise->loop->microtasks, &microtask_op);
        Py_DECREF(reaction);
    }
    return status;
}

int pl_promise_fulfill(pl_promise *promise, PyObject *value)
{
    return promise->outcome == PL_PENDING ? settle(promise, PL_FULFILLED, value) : 0;
}

int pl_promise_reject(pl_promise *promise, PyObject *reason)
{
    if (promise->outcome != PL_PENDING) {
        return 0;
    }
    if (PyExceptionInstance_Check(reason)) {
        promise->traceback = PyException_GetTraceback(reason);
    }
    return settle(promise, PL_REJECTED, reason);
}

int pl_promise_copy_outcome(pl_promise *promise, pl_promise *source)
{
    if (promise->outcome != PL_PENDING || source->result == NULL) {
        return 0;
    }
    promise->traceback = Py_XNewRef(source->traceback);
    return settle(promise, source->outcome, source->result);
}

int pl_promise_reject_raised(pl_promise *promise)
{
    PyObject *exit = pl_error_is_exit() ? PyErr_GetRaisedException() : NULL;
    PyObject *reason = exit ? PyObject_CallNoArgs(pl_promise_shared(promise->loop)->cancelled_error)
                            : PyErr_GetRaisedException();
    int status = reason == NULL ? -1 : pl_promise_reject(promise, reason);
    Py_XDECREF(reason);
    if (exit != NULL) {
        PyErr_SetRaisedException(exit);
        return -1;
    }
    return status;
}

int pl_promise_capture_context(pl_promise *reaction)
{
    bool is_empty = pl_current_context_is_empty();
    Py_XSETREF(reaction->context, is_empty ? NULL : PyContext_CopyCurrent());
    return is_empty || reaction->context != NULL ? 0 : -1;
}
