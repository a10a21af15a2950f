/* How the loop reaches the subclass: the seam's functions and the observer's hooks. */
#include "simulation/simulation.h"

/* Calls a method of the subclass, with one argument or, given NULL, none. Returns its truth. */
static int tell(pl_simulator *self, PyObject *method, PyObject *argument)
{
    PyObject *args[] = {Py_NewRef(self), argument};
    int status = pl_truth(pl_loop_call_method(self->loop, method, args, argument ? 2 : 1));
    Py_DECREF(self);
    return status;
}

static pl_simulator *simulator_of(pl_loop *loop)
{
    return (pl_simulator *)loop->parts[PL_PART_SIMULATION];
}

static int on_poll(pl_loop *loop, int64_t timeout_ns)
{
    pl_simulator *self = simulator_of(loop);
    PyObject *timeout = PyLong_FromLongLong(timeout_ns);
    self->is_polling = true;
    int status = timeout == NULL ? -1 : tell(self, self->shared->names._on_poll, timeout);
    self->is_polling = false;
    Py_XDECREF(timeout);
    return status < 0 ? -1 : 0;
}

static int before_timeouts(pl_loop *loop)
{
    pl_simulator *self = simulator_of(loop);
    if (!self->is_following || pl_agenda_size(&loop->timeout_lists) == 0) {
        return 1;
    }
    bool will_wait = !pl_loop_is_busy(loop) && loop->immediates.size == 0 && loop->references > 0;
    return tell(self, self->shared->names._on_timeouts, will_wait ? Py_True : Py_False);
}

/* An observer cannot raise, so an error ends the run after the current callback. */
static void relay(pl_simulator *self, PyObject *method, pl_handle *handle)
{
    if (tell(self, method, (PyObject *)handle) < 0 && !pl_loop_abort(self->loop)) {
        PyErr_Clear();
    }
}

static void on_begin(pl_observer *observer, pl_handle *handle)
{
    pl_simulator *self = (pl_simulator *)observer->owner;
    relay(self, self->shared->names._on_begin, NULL);
}

static void on_end(pl_observer *observer, pl_handle *handle)
{
    pl_simulator *self = (pl_simulator *)observer->owner;
    relay(self, self->shared->names._on_end, NULL);
}

static void on_schedule(pl_observer *observer, pl_handle *handle)
{
    pl_simulator *self = (pl_simulator *)observer->owner;
    pl_queue queue = handle->op->queue;
    bool is_wanted = queue == PL_QUEUE_TIMEOUT || queue == PL_QUEUE_INTERVAL ||
                     queue == PL_QUEUE_POOL || queue == PL_QUEUE_READY;
    if (is_wanted && self->loop->thread == PyThread_get_thread_ident()) {
        relay(self, self->shared->names._on_schedule, handle);
    }
}

PyObject *pl_simulator_follow(pl_simulator *self, PyObject *wanted)
{
    PL_LOCK(self->loop);
    pl_observer_remove(self->loop, &self->observer);
    self->is_following = wanted == Py_True && pl_observer_add(self->loop, &self->observer) == 0;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

void pl_simulator_init_hooks(pl_simulator *self)
{
    static const pl_hooks hooks = {
        .on_schedule = on_schedule, .on_begin = on_begin, .on_end = on_end};
    self->seam = (pl_simulation){.poll = on_poll, .before_timeouts = before_timeouts};
    self->observer = (pl_observer){.hooks = &hooks, .owner = (PyObject *)self};
}
