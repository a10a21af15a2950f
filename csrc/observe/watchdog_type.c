/* The life of a watchdog, and the mutex that its threads share. */
#include "observe/watchdog.h"

static const int64_t STUCK_NS = 5 * PL_NS_PER_S;

/* The coarse clock may move only every 10 ms, which would blur a shorter threshold. */
static const int64_t LEAST_COARSE_THRESHOLD_NS = 50 * PL_NS_PER_MS;

enum { SAMPLES_PER_THRESHOLD = 4, GRAINS_PER_THRESHOLD = 100 };

static void create_mutex(pl_watchdog *self)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&self->sampler_wake, &attributes);
    pthread_cond_init(&self->sentry_wake, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&self->mutex, NULL);
    self->forks = pl_fork_count();
}

void pl_watchdog_lock(pl_watchdog *self)
{
    if (self->forks != pl_fork_count()) {
        create_mutex(self);
        self->has_sampler = false;
        self->asked_ns = 0;
        self->needs_sampler = true;
        self->thread_id = PyThread_get_thread_native_id();
    }
    pthread_mutex_lock(&self->mutex);
}

void pl_watchdog_wait(pl_watchdog *self, pthread_cond_t *wake, int64_t until_ns)
{
    if (until_ns == PL_NEVER) {
        pthread_cond_wait(wake, &self->mutex);
    } else {
        struct timespec until = {until_ns / PL_NS_PER_S, until_ns % PL_NS_PER_S};
        pthread_cond_timedwait(wake, &self->mutex, &until);
    }
}

void pl_watchdog_stop(pl_watchdog *self)
{
    pl_watchdog_lock(self);
    self->is_stopped = true;
    pthread_cond_signal(&self->sampler_wake);
    pthread_cond_signal(&self->sentry_wake);
    pl_watchdog_unlock(self);
}

static PyObject *start(pl_watchdog *self, PyObject *unused)
{
    PL_LOCK(self->loop);
    if (!pl_loop_runs_here(self->loop) || self->thread != NULL || self->is_stopped) {
        return PyErr_Format(PyExc_RuntimeError, "a watchdog starts once, in its running loop");
    }
    if (pl_observer_add(self->loop, &self->observer) < 0) {
        return NULL;
    }
    pl_watchdog_begin(self);
    Py_RETURN_NONE;
}

static PyObject *stop(pl_watchdog *self, PyObject *unused)
{
    PL_LOCK(self->loop);
    pl_watchdog_stop(self);
    pl_watchdog_finish(self);
    pl_observer_remove(self->loop, &self->observer);
    Py_RETURN_NONE;
}

/* For gc.callbacks. It is native so that no stack sample lands in it. */
static PyObject *on_collection(pl_watchdog *self, PyObject *const *args, Py_ssize_t count)
{
    if (count > 0 && PyUnicode_Check(args[0]) &&
        PyUnicode_CompareWithASCIIString(args[0], "start") == 0) {
        self->gc_began_ns = pl_real_ns();
    } else if (self->gc_began_ns != 0) {
        self->gc_ns += pl_real_ns() - atomic_exchange(&self->gc_began_ns, 0);
    }
    Py_RETURN_NONE;
}

static void set_threshold(pl_watchdog *self, int64_t threshold_ns)
{
    self->threshold_ns = threshold_ns;
    self->period_ns = Py_MIN(threshold_ns / SAMPLES_PER_THRESHOLD, PL_NS_PER_S);
    self->grain_ns = Py_MIN(threshold_ns / GRAINS_PER_THRESHOLD, PL_NS_PER_MS);
    self->stuck_ns = Py_MAX(threshold_ns, STUCK_NS);
    self->cheap_clock =
        threshold_ns >= LEAST_COARSE_THRESHOLD_NS ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC;
}

static PyObject *watchdog_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *loop, *listener;
    long long threshold_ns;
    if (!PyArg_ParseTuple(args, "OLO", &loop, &threshold_ns, &listener) ||
        pl_check_period(threshold_ns) < 0 || pl_loop_cast(pl_state_of_type(type), loop) == NULL) {
        return NULL;
    }
    pl_watchdog *self = (pl_watchdog *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->observer = (pl_observer){.hooks = &pl_watchdog_hooks, .owner = (PyObject *)self};
        self->loop = (pl_loop *)Py_NewRef(loop);
        self->listener = Py_NewRef(listener);
        set_threshold(self, threshold_ns);
        create_mutex(self);
    }
    return (PyObject *)self;
}

static int watchdog_traverse(pl_watchdog *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->loop);
    Py_VISIT(self->listener);
    Py_VISIT(self->fresh);
    Py_VISIT(self->samples);
    Py_VISIT(self->kept_callback);
    return 0;
}

/* There is no tp_clear: every cycle passes through the loop, the listener or a container. The
 * sampler holds a reference and outlives the sentry, so neither thread is left by now. */
static void watchdog_dealloc(pl_watchdog *self)
{
    PyObject_GC_UnTrack(self);
    if (self->forks == pl_fork_count()) {
        pthread_cond_destroy(&self->sampler_wake);
        pthread_cond_destroy(&self->sentry_wake);
        pthread_mutex_destroy(&self->mutex);
    }
    Py_XDECREF(self->kept_callback);
    Py_XDECREF(self->native_code);
    Py_XDECREF(self->samples);
    Py_XDECREF(self->fresh);
    Py_DECREF(self->listener);
    Py_DECREF(self->loop);
    pl_object_free(self);
}

static PyMethodDef methods[] = {
    {"start", PL_METHOD(start), METH_NOARGS, NULL},
    {"stop", PL_METHOD(stop), METH_NOARGS, NULL},
    {"sample", PL_METHOD(pl_watchdog_sample), METH_O, NULL},
    {"on_collection", PL_METHOD(on_collection), METH_FASTCALL, NULL},
    {0},
};

PyType_Spec pl_watchdog_spec = {
    .name = "pyloop._core.Watchdog",
    .basicsize = sizeof(pl_watchdog),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_new, watchdog_new},
                             {Py_tp_traverse, watchdog_traverse},
                             {Py_tp_dealloc, watchdog_dealloc},
                             {Py_tp_methods, methods},
                             {0}},
};
