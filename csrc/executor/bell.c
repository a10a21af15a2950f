/* Waking a loop without the GIL, and without racing the close of its descriptors. */
#include "executor/executor.h"

/* A bell from before a fork may be held by threads that will never let go. */
static bool is_usable(const pl_bell *bell)
{
    return bell != NULL && bell->forks == pl_fork_count();
}

int pl_bell_install(pl_loop *loop, pl_executor_state *shared)
{
    if (pl_loop_check_open(loop) < 0) {
        return -1;
    }
    pl_bell *bell = (pl_bell *)loop->parts[PL_PART_EXECUTOR];
    if (is_usable(bell)) {
        return 0;
    }
    bell = PyObject_New(pl_bell, shared->bell_type);
    if (bell == NULL) {
        return -1;
    }
    bell->ringing = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    bell->forks = pl_fork_count();
    Py_XSETREF(loop->parts[PL_PART_EXECUTOR], (PyObject *)bell);
    return 0;
}

pl_wakeup pl_wakeup_claim(pl_loop *loop)
{
    pl_bell *bell = (pl_bell *)loop->parts[PL_PART_EXECUTOR];
    if (pl_loop_needs_waking(loop) && is_usable(bell) &&
        pthread_rwlock_tryrdlock(&bell->ringing) == 0) {
        loop->is_asleep = false;
        return (pl_wakeup){bell, &loop->poller};
    }
    pl_loop_wake(loop);
    return (pl_wakeup){0};
}

void pl_wakeup_ring(pl_wakeup *wakeup)
{
    if (wakeup->bell != NULL) {
        pl_poller_wake(wakeup->poller);
        pthread_rwlock_unlock(&wakeup->bell->ringing);
        wakeup->bell = NULL;
    }
}

static void await_rings(pl_bell *bell)
{
    if (is_usable(bell)) {
        pthread_rwlock_wrlock(&bell->ringing);
        pthread_rwlock_unlock(&bell->ringing);
    }
}

static PyObject *bell_close(PyObject *self, PyObject *unused)
{
    await_rings((pl_bell *)self);
    Py_RETURN_NONE;
}

static void bell_dealloc(PyObject *self)
{
    await_rings((pl_bell *)self);
    pl_object_free(self);
}

static PyMethodDef methods[] = {{"close", bell_close, METH_NOARGS, NULL}, {0}};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, bell_dealloc}, {0}};

PyType_Spec pl_bell_spec = {
    .name = "pyloop._core.ExecutorBell",
    .basicsize = sizeof(pl_bell),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
