/* The Simulation type: its hooks into the loop, its clock and its polling. */
#include "loop/clock.h"
#include "loop/timeouts.h"
#include "loop/timers.h"
#include "loop/watch.h"
#include "pool/job.h"
#include "pool/pool.h"
#include "simulation/simulation.h"

static const int64_t LONGEST_WAIT_NS = PL_NS_PER_S * 3600, END_OF_TIME_NS = INT64_MAX / 2;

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

static PyObject *follow(pl_simulator *self, PyObject *wanted)
{
    PL_LOCK(self->loop);
    pl_observer_remove(self->loop, &self->observer);
    self->is_following = wanted == Py_True && pl_observer_add(self->loop, &self->observer) == 0;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int check_polling(pl_simulator *self)
{
    if (!self->is_polling || self->loop->thread != PyThread_get_thread_ident()) {
        PyErr_SetString(PyExc_RuntimeError, "only _on_poll() may do this");
        return -1;
    }
    return 0;
}

static PyObject *poll_for(pl_simulator *self, PyObject *timeout)
{
    int64_t timeout_ns = PyLong_AsLongLong(timeout);
    pl_loop *loop = self->loop;
    PL_LOCK(loop);
    if (PyErr_Occurred() || check_polling(self) < 0) {
        return NULL;
    }
    /* Another thread may have brought work since the caller looked. */
    timeout_ns = pl_loop_is_busy(loop) ? 0 : Py_MIN(Py_MAX(timeout_ns, 0), LONGEST_WAIT_NS);
    self->is_polling = false;
    int events = pl_watches_poll(loop, timeout_ns);
    self->is_polling = true;
    if (events < 0 || PyErr_CheckSignals() < 0) {
        return NULL;
    }
    return PyBool_FromLong(events > 0 || pl_loop_is_busy(loop));
}

static PyObject *take_ready(pl_simulator *self, PyObject *unused)
{
    PyObject *taken = PyList_New(0);
    PL_LOCK(self->loop);
    if (taken == NULL || check_polling(self) < 0) {
        Py_XDECREF(taken);
        return NULL;
    }
    pl_ring *ready = &self->loop->ready;
    for (size_t i = 0; i < ready->size; i++) {
        if (PyList_Append(taken, pl_ring_at(ready, i)) < 0) {
            Py_DECREF(taken);
            return NULL;
        }
    }
    while (ready->size > 0) {
        pl_handle *handle = pl_ring_pop(ready);
        pl_handle_track(handle);
        Py_DECREF(handle);
    }
    return taken;
}

static pl_handle *cast_handle(pl_simulator *self, PyObject *object)
{
    if (!pl_is_handle(object) || ((pl_handle *)object)->loop != self->loop) {
        PyErr_SetString(PyExc_TypeError, "expected a handle of this loop");
        return NULL;
    }
    return (pl_handle *)object;
}

static PyObject *make_ready(pl_simulator *self, PyObject *object)
{
    PL_LOCK(self->loop);
    pl_handle *handle = cast_handle(self, object);
    return handle == NULL ? NULL
                          : pl_none_unless_failed(pl_handle_enqueue(handle, &self->loop->ready));
}

static PyObject *is_from_thread(pl_simulator *self, PyObject *object)
{
    PL_LOCK(self->loop);
    pl_handle *handle = cast_handle(self, object);
    return handle == NULL ? NULL : PyBool_FromLong(handle->is_threadsafe);
}

static PyObject *is_slow_job(pl_simulator *self, PyObject *object)
{
    PL_LOCK(self->loop);
    pl_handle *handle = cast_handle(self, object);
    if (handle == NULL) {
        return NULL;
    }
    pl_pool_state *pool = self->loop->state->parts[PL_PART_POOL];
    PyObject *job = handle->args[0];
    return PyBool_FromLong(job != NULL && Py_IS_TYPE(job, pool->job_type) &&
                           ((pl_job *)job)->kind->is_slow);
}

static PyObject *next_timers(pl_simulator *self, PyObject *unused)
{
    PL_LOCK(self->loop);
    double when = pl_timers_next(self->loop);
    return Py_BuildValue("dL", when, (long long)pl_timeouts_next_ns(self->loop));
}

static PyObject *move_to(pl_simulator *self, PyObject *time)
{
    int overflow;
    int64_t time_ns = PyLong_AsLongLongAndOverflow(time, &overflow);
    if (PyErr_Occurred()) {
        return NULL;
    }
    if (overflow > 0 || time_ns > END_OF_TIME_NS) {
        return PyErr_Format(PyExc_OverflowError, "the virtual clock ends after 146 years");
    }
    PL_LOCK(self->loop);
    int64_t now_ns = pl_simulated_ns(&self->seam);
    self->seam.now_ns += Py_MAX(time_ns, now_ns) - now_ns;
    Py_RETURN_NONE;
}

static PyObject *set_flowing(pl_simulator *self, PyObject *flows)
{
    PL_LOCK(self->loop);
    self->seam.now_ns = pl_simulated_ns(&self->seam);
    self->seam.real_since_ns = flows == Py_True ? pl_real_ns() : 0;
    pl_loop_wake(self->loop);
    Py_RETURN_NONE;
}

static PyObject *get_now_ns(pl_simulator *self, void *unused)
{
    PL_LOCK(self->loop);
    return PyLong_FromLongLong(pl_simulated_ns(&self->seam));
}

static PyObject *get_is_busy(pl_simulator *self, void *unused)
{
    PL_LOCK(self->loop);
    return PyBool_FromLong(pl_loop_is_busy(self->loop));
}

static PyObject *get_pool_jobs(pl_simulator *self, void *unused)
{
    PL_LOCK(self->loop);
    return PyLong_FromSsize_t(pl_pool_outstanding(self->loop));
}

static PyObject *simulator_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const pl_hooks hooks = {
        .on_schedule = on_schedule, .on_begin = on_begin, .on_end = on_end};
    pl_state *state = pl_state_of_type(type);
    PyObject *first = state == NULL ? NULL : PyTuple_GetItem(args, 0);
    pl_loop *loop = first == NULL ? NULL : pl_loop_cast(state, first);
    pl_simulator *self = loop == NULL ? NULL : (pl_simulator *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->loop = (pl_loop *)Py_NewRef(loop);
    self->shared = state->parts[PL_PART_SIMULATION];
    self->seam = (pl_simulation){.poll = on_poll, .before_timeouts = before_timeouts};
    self->observer = (pl_observer){.hooks = &hooks, .owner = (PyObject *)self};
    PL_LOCK(loop);
    if (loop->closed || loop->thread != 0 || loop->simulation != NULL) {
        Py_DECREF(self);
        return PyErr_Format(PyExc_RuntimeError, "only a new loop can take a virtual clock");
    }
    loop->parts[PL_PART_SIMULATION] = Py_NewRef(self);
    loop->simulation = &self->seam;
    return (PyObject *)self;
}

static int simulator_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((pl_simulator *)self)->loop);
    return 0;
}

static void simulator_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(((pl_simulator *)self)->loop);
    pl_object_free(self);
}

static PyMethodDef methods[] = {
    {"follow", PL_METHOD(follow), METH_O, NULL},
    {"is_from_thread", PL_METHOD(is_from_thread), METH_O, NULL},
    {"is_slow_job", PL_METHOD(is_slow_job), METH_O, NULL},
    {"make_ready", PL_METHOD(make_ready), METH_O, NULL},
    {"move_to", PL_METHOD(move_to), METH_O, NULL},
    {"next_timers", PL_METHOD(next_timers), METH_NOARGS, NULL},
    {"poll", PL_METHOD(poll_for), METH_O, NULL},
    {"set_flowing", PL_METHOD(set_flowing), METH_O, NULL},
    {"take_ready", PL_METHOD(take_ready), METH_NOARGS, NULL},
    {"timeout_lists", PL_METHOD(pl_simulator_timeout_lists), METH_NOARGS, NULL},
    {"timers", PL_METHOD(pl_simulator_timers), METH_NOARGS, NULL},
    {"watches", PL_METHOD(pl_simulator_watches), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"is_busy", (getter)get_is_busy, NULL, NULL, NULL},
    {"now_ns", (getter)get_now_ns, NULL, NULL, NULL},
    {"pool_jobs", (getter)get_pool_jobs, NULL, NULL, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "pyloop._core.Simulation",
    .basicsize = sizeof(pl_simulator),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, simulator_new},
                             {Py_tp_traverse, simulator_traverse},
                             {Py_tp_dealloc, simulator_dealloc},
                             {Py_tp_methods, methods},
                             {Py_tp_getset, attributes},
                             {0}},
};

int pl_simulation_exec(PyObject *module)
{
    pl_simulation_state *shared = pl_state_create(module, PL_PART_SIMULATION, sizeof *shared);
    bool done = shared != NULL &&
                pl_intern(&shared->names, PL_SIMULATION_NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(shared->type, pl_type_add(module, &spec, NULL));
    return done ? 0 : -1;
}
