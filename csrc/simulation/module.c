/* The Simulation type. */
#include "pool/pool.h"
#include "simulation/simulation.h"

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
    pl_state *state = pl_state_of_type(type);
    PyObject *first = state == NULL ? NULL : PyTuple_GetItem(args, 0);
    pl_loop *loop = first == NULL ? NULL : pl_loop_cast(state, first);
    pl_simulator *self = loop == NULL ? NULL : (pl_simulator *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->loop = (pl_loop *)Py_NewRef(loop);
    self->shared = state->parts[PL_PART_SIMULATION];
    pl_simulator_init_hooks(self);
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
    {"follow", PL_METHOD(pl_simulator_follow), METH_O, NULL},
    {"is_from_thread", PL_METHOD(pl_simulator_is_from_thread), METH_O, NULL},
    {"is_slow_job", PL_METHOD(pl_simulator_is_slow_job), METH_O, NULL},
    {"make_ready", PL_METHOD(pl_simulator_make_ready), METH_O, NULL},
    {"move_to", PL_METHOD(pl_simulator_move_to), METH_O, NULL},
    {"next_timers", PL_METHOD(pl_simulator_next_timers), METH_NOARGS, NULL},
    {"poll", PL_METHOD(pl_simulator_poll), METH_O, NULL},
    {"set_flowing", PL_METHOD(pl_simulator_set_flowing), METH_O, NULL},
    {"take_ready", PL_METHOD(pl_simulator_take_ready), METH_NOARGS, NULL},
    {"timeout_lists", PL_METHOD(pl_simulator_timeout_lists), METH_NOARGS, NULL},
    {"timers", PL_METHOD(pl_simulator_timers), METH_NOARGS, NULL},
    {"watches", PL_METHOD(pl_simulator_watches), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"is_busy", (getter)get_is_busy, NULL, NULL, NULL},
    {"now_ns", (getter)pl_simulator_get_now_ns, NULL, NULL, NULL},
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
