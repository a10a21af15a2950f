/* Reading and moving the virtual clock. */
#include "loop/clock.h"
#include "simulation/simulation.h"

static const int64_t END_OF_TIME_NS = INT64_MAX / 2;

PyObject *pl_simulator_move_to(pl_simulator *self, PyObject *time)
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

PyObject *pl_simulator_set_flowing(pl_simulator *self, PyObject *flows)
{
    PL_LOCK(self->loop);
    self->seam.now_ns = pl_simulated_ns(&self->seam);
    self->seam.real_since_ns = flows == Py_True ? pl_real_ns() : 0;
    pl_loop_wake(self->loop);
    Py_RETURN_NONE;
}

PyObject *pl_simulator_get_now_ns(pl_simulator *self, void *unused)
{
    PL_LOCK(self->loop);
    return PyLong_FromLongLong(pl_simulated_ns(&self->seam));
}
