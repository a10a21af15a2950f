/* The life of a loop: opening, running in a thread, closing and collection. */
#include "base/time.h"
#include "loop/dispatch.h"
#include "loop/module.h"
#include "loop/observer.h"
#include "loop/timeouts.h"
#include "loop/timers.h"
#include "loop/watch.h"

#define RINGS(loop)                                                                                \
    {&(loop)->ready,      &(loop)->ticks,   &(loop)->microtasks,                                   \
     &(loop)->immediates, &(loop)->pending, &(loop)->closing}
enum { RING_COUNT = 6 };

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

/* A stopped loop can become garbage, so the collector must see what it holds. */
static void track_queued_handles(pl_loop *loop)
{
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        for (size_t at = 0; at < rings[i]->size; at++) {
            pl_handle_track(pl_ring_at(rings[i], at));
        }
    }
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
    track_queued_handles(loop);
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

PL_NOINLINE void pl_loop_trim(pl_loop *loop)
{
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        pl_ring_trim(rings[i]);
    }
    pl_agenda_trim(&loop->timers);
    pl_agenda_trim(&loop->timeout_lists);
    /* A dictionary keeps its table when its entries are deleted. */
    PyObject *indexes[] = {loop->lists_by_delay, loop->timeouts_by_id};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(indexes); i++) {
        if (indexes[i] != NULL && PyDict_GET_SIZE(indexes[i]) == 0) {
            PyDict_Clear(indexes[i]);
        }
    }
}

static int visit_handles(pl_loop *loop, visitproc visit, void *arg)
{
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        int status = pl_ring_traverse(rings[i], visit, arg);
        if (status != 0) {
            return status;
        }
    }
    for (size_t i = 0; i < pl_agenda_size(&loop->timers); i++) {
        Py_VISIT(pl_agenda_at(&loop->timers, i));
    }
    int status = pl_timeouts_traverse(loop, visit, arg);
    return status != 0 ? status : pl_watches_traverse(loop, visit, arg);
}

static int append_if_referenced(PyObject *object, void *list)
{
    pl_handle *handle = (pl_handle *)object;
    return pl_is_handle(object) && handle->is_referenced && !handle->cancelled
               ? PyList_Append(list, object)
               : 0;
}

PyObject *pl_loop_waiting(pl_loop *loop, PyObject *unused)
{
    PL_LOCK(loop);
    PyObject *list = PyList_New(0);
    pl_handle *current = loop->current;
    if (list != NULL &&
        ((current && current->is_active && append_if_referenced((PyObject *)current, list) < 0) ||
         visit_handles(loop, append_if_referenced, list) != 0)) {
        Py_CLEAR(list);
    }
    return list;
}

typedef struct {
    PyObject *list;
    unsigned queues;
} selection;

static int append_if_selected(PyObject *object, void *arg)
{
    selection *wanted = arg;
    return pl_is_handle(object) && (wanted->queues >> ((pl_handle *)object)->op->queue & 1U)
               ? PyList_Append(wanted->list, object)
               : 0;
}

PyObject *pl_loop_drop_node_work(pl_loop *loop, PyObject *unused)
{
    PL_LOCK(loop);
    selection wanted = {PyList_New(0), 1U << PL_QUEUE_TIMEOUT | 1U << PL_QUEUE_INTERVAL |
                                           1U << PL_QUEUE_IMMEDIATE | 1U << PL_QUEUE_TICK |
                                           1U << PL_QUEUE_MICROTASK | 1U << PL_QUEUE_POOL |
                                           1U << PL_QUEUE_PENDING | 1U << PL_QUEUE_CLOSE};
    int status = wanted.list == NULL ? -1 : visit_handles(loop, append_if_selected, &wanted);
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(wanted.list); i++) {
        pl_handle_cancel((pl_handle *)PyList_GET_ITEM(wanted.list, i));
    }
    Py_XDECREF(wanted.list);
    return pl_none_unless_failed(status);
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

static void release_work(pl_loop *loop)
{
    loop->closed = true;
    loop->after_drain = NULL;
    pl_observers_clear(loop);
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        pl_drop_all(rings[i]);
    }
    pl_timers_clear(loop);
    pl_timeouts_clear(loop);
    pl_watches_clear(loop);
    loop->simulation = NULL;
    for (int part = 0; part < PL_PART_COUNT; part++) {
        Py_CLEAR(loop->parts[part]);
    }
    while (loop->spare_count > 0) {
        pl_handle *spare = loop->spare_handles[--loop->spare_count];
        Py_DECREF(spare);
    }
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
    return loop->thread != 0 ? 0 : visit_handles(loop, visit, arg);
}

int pl_loop_clear(PyObject *self)
{
    release_work((pl_loop *)self);
    Py_CLEAR(((pl_loop *)self)->task_factory);
    return 0;
}
