/* The life of a loop: opening, running in a thread, closing and collection. */
#include "base/time.h"
#include "loop/module.h"
#include "loop/observer.h"
#include "loop/queues.h"

static _Thread_local pl_loop *running; /* borrowed from the frame that runs it */

pl_loop *pl_loop_find_running(void)
{
    /* As in asyncio, a forked child is not inside its parent's loop. */
    pl_loop *loop = running;
    return loop != NULL && loop->forks == pl_fork_count() ? loop : NULL;
}

pl_loop *pl_loop_running(const char *function)
{
    pl_loop *loop = pl_loop_find_running();
    if (loop == NULL) {
        PyErr_Format(PyExc_RuntimeError,
                     "%s() needs a running pyloop in this thread: start one with "
                     "pyloop.run(coroutine) or pyloop.run_script(function)",
                     function);
    }
    return loop;
}

pl_loop *pl_loop_cast(pl_state *state, PyObject *object)
{
    pl_loop_state *shared = state->parts[PL_PART_LOOP];
    if (!PyObject_TypeCheck(object, shared->loop_type)) {
        PyErr_Format(PyExc_TypeError, "expected a pyloop.Loop, not %s", Py_TYPE(object)->tp_name);
        return NULL;
    }
    return (pl_loop *)object;
}

pl_loop *pl_loop_argument(PyObject *module, PyObject *const *args, Py_ssize_t count,
                          Py_ssize_t expected)
{
    if (count != expected) {
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, count);
        return NULL;
    }
    return pl_loop_cast(PyModule_GetState(module), args[0]);
}

PyObject *pl_loop_while_running(pl_loop *loop, PyObject *(*body)(pl_loop *, PyObject *),
                                PyObject *argument)
{
    PL_LOCK(loop);
    if (pl_loop_check_open(loop) < 0) {
        return NULL;
    }
    if (loop->thread != 0) {
        return PyErr_Format(PyExc_RuntimeError, "This event loop is already running");
    }
    pl_loop *outer = running; /* a notebook's kernel may be running one */
    running = loop;
    loop->thread = PyThread_get_thread_ident();
    loop->forks = pl_fork_count();
    loop->started_ns = pl_real_ns();
    loop->busy_since_ns = 0;
    pl_observe_run(loop, true);

    PyObject *result = body(loop, argument);

    PyObject *error = PyErr_GetRaisedException();
    pl_loop_after_batch(loop);
    pl_observe_run(loop, false);
    loop->earlier_runs_ns += pl_real_ns() - loop->started_ns;
    loop->thread = 0;
    running = outer;
    pl_queues_track(loop);
    pl_loop_trim(loop);
    Py_CLEAR(loop->fatal_error); /* only if another exception was already ending the run */
    PyErr_SetRaisedException(error);
    return result;
}

bool pl_loop_abort(pl_loop *loop)
{
    if (loop->thread == 0 || loop->fatal_error != NULL) {
        return false;
    }
    loop->fatal_error = PyErr_GetRaisedException();
    pl_loop_wake(loop);
    return true;
}

int pl_loop_open(pl_loop *loop, pl_state *state)
{
    loop->state = state;
    loop->shared = state->parts[PL_PART_LOOP];
    loop->closed = true;
    if (pl_poller_open(&loop->poller) < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    loop->closed = !(
        PL_SET(loop->lists_by_delay, PyDict_New()) && PL_SET(loop->timeouts_by_id, PyDict_New()) &&
        PL_SET(loop->loop_keyword, Py_BuildValue("{OO}", loop->shared->names.loop, loop)));
    return loop->closed ? -1 : 0;
}

static void release_spares(pl_spares *spares)
{
    while (spares->count > 0) {
        pl_handle *spare = spares->handles[--spares->count];
        Py_DECREF(spare);
    }
}

static void release_work(pl_loop *loop)
{
    loop->closed = true;
    loop->after_drain = NULL;
    pl_observers_clear(loop);
    pl_queues_clear(loop);
    loop->simulation = NULL;
    for (int part = 0; part < PL_PART_COUNT; part++) {
        Py_CLEAR(loop->parts[part]);
    }
    release_spares(&loop->spare_handles);
    release_spares(&loop->spare_timers);
    Py_CLEAR(loop->fatal_error);
    Py_CLEAR(loop->loop_keyword);
    Py_CLEAR(loop->spare_context);
}

int pl_loop_close(pl_loop *loop)
{
    if (loop->thread != 0) {
        PyErr_SetString(PyExc_RuntimeError, "Cannot close a running event loop");
        return -1;
    }
    if (loop->closed) {
        return 0;
    }
    loop->closed = true;
    for (int part = 0; part < PL_PART_COUNT; part++) {
        PyObject *object = Py_XNewRef(loop->parts[part]);
        if (object != NULL &&
            pl_discard(pl_loop_call_method(loop, loop->shared->names.close, &object, 1)) < 0) {
            PyErr_WriteUnraisable(object);
        }
        Py_XDECREF(object);
    }
    release_work(loop);
    return 0;
}

int pl_loop_traverse(PyObject *self, visitproc visit, void *arg)
{
    pl_loop *loop = (pl_loop *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(loop->timeouts_by_id);
    Py_VISIT(loop->fatal_error);
    Py_VISIT(loop->task_factory);
    Py_VISIT(loop->loop_keyword);
    for (int i = 0; i < loop->observer_count; i++) {
        Py_VISIT(loop->observers[i]->owner);
    }
    for (int part = 0; part < PL_PART_COUNT; part++) {
        Py_VISIT(loop->parts[part]);
    }
    /* A running loop is reachable, and most of what it holds is not tracked. */
    if (loop->thread != 0) {
        return 0;
    }
    int status = pl_ring_traverse(&loop->packed, visit, arg);
    return status != 0 ? status : pl_queues_traverse(loop, visit, arg);
}

int pl_loop_clear(PyObject *self)
{
    release_work((pl_loop *)self);
    Py_CLEAR(((pl_loop *)self)->task_factory);
    return 0;
}
