/* DelaySampler: how late the loop reaches its prepare phase, sampled on a fixed grid.
 *
 * Its fields are guarded by its own lock, so that any thread can read the histogram whether or not
 * a loop is attached. That lock is taken after the loop's, and no Python code runs under it. */
#include "base/time.h"
#include "observe/health.h"
#include "observe/histogram.h"

typedef struct {
    PyObject_HEAD
    pl_observer observer;
    pl_lock lock;
    pl_histogram histogram;
    int64_t resolution_ns;
    bool is_node_style;
    pl_loop *loop;   /* borrowed: it tells us when it lets go */
    int64_t due_ns;  /* of the next sample; PL_NEVER unless the loop is running */
    int64_t left_ns; /* until the next sample, while it is not */
} sampler;

static void take_due_samples(sampler *self, int64_t now_ns)
{
    if (now_ns < self->due_ns) {
        return;
    }
    int64_t late_ns = now_ns - self->due_ns, step_ns = self->resolution_ns;
    if (self->is_node_style) {
        pl_histogram_record(&self->histogram, late_ns + step_ns);
        self->due_ns = now_ns + step_ns;
    } else {
        self->due_ns += step_ns * pl_histogram_record_series(&self->histogram, late_ns, step_ns);
    }
}

static void set_running(sampler *self, bool is_running)
{
    int64_t now_ns = pl_real_ns();
    if (is_running) {
        self->due_ns = now_ns + self->left_ns;
    } else if (self->due_ns != PL_NEVER) {
        take_due_samples(self, now_ns);
        self->left_ns = self->due_ns - now_ns;
        self->due_ns = PL_NEVER;
    }
}

static void on_run(pl_observer *observer, pl_loop *loop, bool is_running)
{
    sampler *self = (sampler *)observer->owner;
    PL_LOCK(self);
    set_running(self, is_running);
}

static int64_t on_prepare(pl_observer *observer, pl_loop *loop)
{
    sampler *self = (sampler *)observer->owner;
    PL_LOCK(self);
    take_due_samples(self, pl_real_ns());
    return self->due_ns;
}

static void on_close(pl_observer *observer, pl_loop *loop)
{
    sampler *self = (sampler *)observer->owner;
    PL_LOCK(self);
    if (self->loop == loop) {
        set_running(self, false);
        self->loop = NULL;
    }
}

static const pl_hooks hooks = {.on_run = on_run, .on_prepare = on_prepare, .on_close = on_close};

static int join_loop(sampler *self, pl_loop *loop)
{
    PL_LOCK(self);
    if (self->loop != NULL) {
        PyErr_SetString(PyExc_RuntimeError, "this monitor already has a loop");
        return -1;
    }
    if (pl_observer_add(loop, &self->observer) < 0) {
        return -1;
    }
    self->loop = loop;
    set_running(self, loop->thread != 0);
    return 0;
}

static PyObject *attach(sampler *self, PyObject *argument)
{
    pl_loop *loop = pl_loop_cast(pl_state_of_type(Py_TYPE(self)), argument);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    return pl_none_unless_failed(join_loop(self, loop));
}

static PyObject *detach(sampler *self, PyObject *argument)
{
    pl_loop *loop = pl_loop_cast(pl_state_of_type(Py_TYPE(self)), argument);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    on_close(&self->observer, loop);
    pl_observer_remove(loop, &self->observer);
    Py_RETURN_NONE;
}

/* A timer that reads and resets the histogram is likeliest to run straight after a stall, before
 * the next prepare phase. So a reader on the loop's thread takes the overdue samples itself. */
static void catch_up(sampler *self)
{
    if (pl_loop_runs_here(self->loop)) {
        take_due_samples(self, pl_real_ns());
    }
}

static PyObject *read_buckets(sampler *self, PyObject *should_reset)
{
    PyObject *buckets = PyDict_New();
    PL_LOCK(self);
    catch_up(self);
    if (buckets != NULL && pl_histogram_export(&self->histogram, buckets) < 0) {
        Py_CLEAR(buckets);
    }
    if (buckets != NULL && should_reset == Py_True) {
        pl_histogram_reset(&self->histogram);
    }
    return buckets;
}

static PyObject *reset(sampler *self, PyObject *unused)
{
    PL_LOCK(self);
    pl_histogram_reset(&self->histogram);
    self->left_ns = self->resolution_ns;
    if (self->due_ns != PL_NEVER && pl_loop_runs_here(self->loop)) {
        set_running(self, true);
    }
    Py_RETURN_NONE;
}

static PyObject *record(sampler *self, PyObject *argument)
{
    int64_t value_ns = PyLong_AsLongLong(argument);
    if (value_ns < 0) {
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "a delay is negative");
    }
    PL_LOCK(self);
    pl_histogram_record(&self->histogram, Py_MIN(value_ns, INT64_MAX - 1));
    Py_RETURN_NONE;
}

static PyObject *sampler_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    long long resolution_ns;
    int is_node_style;
    if (!PyArg_ParseTuple(args, "Lp", &resolution_ns, &is_node_style) ||
        pl_check_period(resolution_ns) < 0) {
        return NULL;
    }
    sampler *self = (sampler *)type->tp_alloc(type, 0);
    if (self == NULL || pl_histogram_open(&self->histogram) < 0) {
        Py_XDECREF(self);
        return NULL;
    }
    self->observer = (pl_observer){.hooks = &hooks, .owner = (PyObject *)self};
    self->resolution_ns = self->left_ns = resolution_ns;
    self->is_node_style = is_node_style;
    self->due_ns = PL_NEVER;
    return (PyObject *)self;
}

static void sampler_dealloc(sampler *self)
{
    pl_histogram_close(&self->histogram);
    pl_object_free(self);
}

static PyMethodDef methods[] = {
    {"_attach", PL_METHOD(attach), METH_O, NULL},
    {"_detach", PL_METHOD(detach), METH_O, NULL},
    {"buckets", PL_METHOD(read_buckets), METH_O, NULL},
    {"reset", PL_METHOD(reset), METH_NOARGS, NULL},
    {"record", PL_METHOD(record), METH_O, NULL},
    {0},
};

PyType_Spec pl_delay_sampler_spec = {
    .name = "pyloop._core.DelaySampler",
    .basicsize = sizeof(sampler),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){{Py_tp_new, sampler_new},
                             {Py_tp_dealloc, sampler_dealloc},
                             {Py_tp_methods, methods},
                             {0}},
};
