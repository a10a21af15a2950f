/* Handle and TimerHandle as Python sees them: subclasses of asyncio's, whose repr and comparisons
 * they inherit by answering to the same private attributes. */
#include "loop/module.h"
#include "loop/timers.h"

static void wait_for_other_thread(pl_handle *handle)
{
    pl_loop *loop = handle->loop;
    while (handle->is_running && handle->is_threadsafe &&
           loop->thread != PyThread_get_thread_ident() && loop->forks == pl_fork_count() &&
           PL_CANCEL_WAITS) {
        int depth = pl_lock_suspend(&loop->lock);
        Py_BEGIN_ALLOW_THREADS
        usleep(200);
        Py_END_ALLOW_THREADS
        pl_lock_resume(&loop->lock, depth);
    }
}

static PyObject *handle_cancel(pl_handle *handle, PyObject *unused)
{
    PL_LOCK(handle->loop);
    wait_for_other_thread(handle);
    bool keeps_repr = handle->loop->debug && !handle->cancelled;
    PyObject *repr = NULL;
    if (keeps_repr) {
        /* As in asyncio, the repr goes on naming the callback, and also says "cancelled". */
        PyObject *args[] = {(PyObject *)handle->loop, (PyObject *)handle};
        repr =
            pl_loop_call_method(handle->loop, handle->loop->shared->names._repr_cancelled, args, 2);
        Py_XSETREF(handle->repr, repr);
    }
    pl_handle_cancel(handle);
    return pl_none_unless_failed(keeps_repr && repr == NULL ? -1 : 0);
}

static PyObject *handle_cancelled(pl_handle *handle, void *unused)
{
    PL_LOCK(handle->loop);
    wait_for_other_thread(handle);
    return PyBool_FromLong(handle->cancelled);
}

static PyObject *handle_context(pl_handle *handle, void *unused)
{
    PL_LOCK(handle->loop);
    return pl_handle_context(handle);
}

static PyObject *get_callback(pl_handle *handle, void *unused)
{
    PL_LOCK(handle->loop);
    return pl_handle_target(handle);
}

static PyObject *get_args(pl_handle *handle, void *unused)
{
    PL_LOCK(handle->loop);
    if (handle->cancelled || handle->arg_count == PL_ARGS_IN_TUPLE) {
        return pl_or_none(handle->all_args);
    }
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && !handle->op->target && i < handle->arg_count; i++) {
        if (PyList_Append(list, pl_handle_arg(handle, i)) < 0) {
            Py_CLEAR(list);
        }
    }
    PyObject *tuple = list == NULL ? NULL : PyList_AsTuple(list);
    Py_XDECREF(list);
    return tuple;
}

static PyObject *get_field(pl_handle *handle, void *offset)
{
    PL_LOCK(handle->loop);
    return pl_field_get(handle, offset);
}

static int set_field(pl_handle *handle, PyObject *value, void *offset)
{
    PL_LOCK(handle->loop);
    PyObject **field = pl_field_in(handle, offset);
    Py_XSETREF(*field, Py_XNewRef(value));
    return 0;
}

static PyObject *get_scheduled(pl_handle *handle, void *unused)
{
    PL_LOCK(handle->loop);
    return PyBool_FromLong(handle->is_active);
}

static PyObject *get_queue(pl_handle *handle, void *unused)
{
    return PyLong_FromLong(handle->op->queue);
}

static PyObject *timer_when(pl_handle *handle, void *unused)
{
    pl_timer *timer = (pl_timer *)handle;
    return timer->is_whole ? PyLong_FromDouble(timer->when) : PyFloat_FromDouble(timer->when);
}

/* TimerHandle shares these two tables, from their first entry on; Handle starts further in. */
enum { TIMER_METHODS = 1, TIMER_ATTRIBUTES = 2 };

static PyMethodDef methods[] = {
    {"when", PL_METHOD(timer_when), METH_NOARGS, "when($self, /)\n--\n\nThe deadline."},
    {"cancel", PL_METHOD(handle_cancel), METH_NOARGS,
     "cancel($self, /)\n--\n\nKeep the callback from running."},
    {"cancelled", PL_METHOD(handle_cancelled), METH_NOARGS,
     "cancelled($self, /)\n--\n\nWhether cancel() was called."},
    {"get_context", PL_METHOD(handle_context), METH_NOARGS,
     "get_context($self, /)\n--\n\nThe context that the callback runs in."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"_when", (getter)timer_when, NULL, NULL, NULL},
    {"_scheduled", (getter)get_scheduled, NULL, NULL, NULL},
    {"_callback", (getter)get_callback, NULL, NULL, NULL},
    {"_args", (getter)get_args, NULL, NULL, NULL},
    {"_cancelled", (getter)handle_cancelled, NULL, NULL, NULL},
    {"_context", (getter)handle_context, NULL, NULL, NULL},
    {"_queue", (getter)get_queue, NULL, NULL, NULL},
    {"_loop", (getter)get_field, NULL, NULL, PL_FIELD(pl_handle, loop)},
    {"_repr", (getter)get_field, NULL, NULL, PL_FIELD(pl_handle, repr)},
    {"_source_traceback", (getter)get_field, (setter)set_field, NULL,
     PL_FIELD(pl_handle, source_traceback)},
    {0},
};

static PyType_Spec handle_spec = {
    .name = "pyloop._core.Handle",
    .basicsize = sizeof(pl_handle),
    .flags = PL_INTERNAL_FLAGS | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){PL_HANDLE_SLOTS,
                             {Py_tp_methods, methods + TIMER_METHODS},
                             {Py_tp_getset, attributes + TIMER_ATTRIBUTES},
                             {0}},
};

static PyType_Spec timer_spec = {
    .name = "pyloop._core.TimerHandle",
    .basicsize = sizeof(pl_timer),
    .flags = PL_INTERNAL_FLAGS,
    .slots =
        (PyType_Slot[]){PL_HANDLE_SLOTS, {Py_tp_methods, methods}, {Py_tp_getset, attributes}, {0}},
};

static bool fits_under_our_fields(PyTypeObject *base, size_t room)
{
#if PL_WEAKLIST_IS_A_SLOT
    bool weaklist_fits = base->tp_weaklistoffset == offsetof(pl_handle, weaklist);
#else
    bool weaklist_fits = base->tp_weaklistoffset < 0;
#endif
    return weaklist_fits && base->tp_dictoffset == 0 && (size_t)base->tp_basicsize <= room;
}

static PyTypeObject *add_subclass(PyObject *module, PyType_Spec *spec, const char *name,
                                  size_t room)
{
    PyObject *base = pl_import("asyncio", name);
    if (base == NULL) {
        return NULL;
    }
    PyTypeObject *type = NULL;
    if (PyType_Check(base) && fits_under_our_fields((PyTypeObject *)base, room)) {
        type = pl_type_add(module, spec, base);
    } else {
        PyErr_Format(PyExc_ImportError, "asyncio.%s has a layout that pyloop does not know", name);
    }
    Py_DECREF(base);
    return type;
}

int pl_handle_types_exec(PyObject *module, pl_loop_state *shared)
{
    shared->handle_type =
        add_subclass(module, &handle_spec, "Handle", offsetof(pl_handle, callback));
    shared->timer_type = shared->handle_type ? add_subclass(module, &timer_spec, "TimerHandle",
                                                            offsetof(pl_handle, loop))
                                             : NULL;
    return shared->timer_type == NULL ? -1 : 0;
}
