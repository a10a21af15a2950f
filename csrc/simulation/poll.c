/* The steps from which the subclass builds a poll: waiting, and holding back what is ready. */
#include "base/time.h"
#include "loop/dispatch.h"
#include "loop/packing.h"
#include "loop/watch.h"
#include "pool/pool.h"
#include "simulation/simulation.h"

static const int64_t LONGEST_WAIT_NS = PL_NS_PER_S * 3600;

static int check_polling(pl_simulator *self)
{
    if (!self->is_polling || self->loop->thread != PyThread_get_thread_ident()) {
        PyErr_SetString(PyExc_RuntimeError, "only _on_poll() may do this");
        return -1;
    }
    return 0;
}

PyObject *pl_simulator_poll(pl_simulator *self, PyObject *timeout)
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

PyObject *pl_simulator_take_ready(pl_simulator *self, PyObject *unused)
{
    PyObject *taken = PyList_New(0);
    PL_LOCK(self->loop);
    if (taken == NULL || check_polling(self) < 0 || pl_unpack_all(self->loop) < 0) {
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
    pl_drop_all(ready);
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

PyObject *pl_simulator_make_ready(pl_simulator *self, PyObject *object)
{
    PL_LOCK(self->loop);
    pl_handle *handle = cast_handle(self, object);
    return handle == NULL ? NULL
                          : pl_none_unless_failed(pl_handle_enqueue(handle, &self->loop->ready));
}

PyObject *pl_simulator_is_from_thread(pl_simulator *self, PyObject *object)
{
    PL_LOCK(self->loop);
    pl_handle *handle = cast_handle(self, object);
    return handle == NULL ? NULL : PyBool_FromLong(handle->is_threadsafe);
}

PyObject *pl_simulator_is_slow_job(pl_simulator *self, PyObject *object)
{
    PL_LOCK(self->loop);
    pl_handle *handle = cast_handle(self, object);
    return handle == NULL ? NULL : PyBool_FromLong(pl_pool_is_slow(handle));
}
