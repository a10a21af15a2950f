/* Timeout and Immediate, the handles that Node's scheduling calls return. */
#include "loop/node.h"
#include "loop/timeouts.h"

static PyObject *set_referenced(pl_handle *handle, bool is_referenced)
{
    PL_LOCK(handle->loop);
    pl_handle_set_referenced(handle, is_referenced);
    return Py_NewRef(handle);
}

static PyObject *ref(pl_handle *handle, PyObject *unused)
{
    return set_referenced(handle, true);
}

static PyObject *unref(pl_handle *handle, PyObject *unused)
{
    return set_referenced(handle, false);
}

static PyObject *has_ref(pl_handle *handle, PyObject *unused)
{
    PL_LOCK(handle->loop);
    return PyBool_FromLong(handle->is_referenced &&
                           (handle->is_active || handle->op->queue != PL_QUEUE_IMMEDIATE));
}

static PyObject *refresh(pl_timeout *timeout, PyObject *unused)
{
    PL_LOCK(timeout->handle.loop);
    return pl_timeout_refresh(timeout) < 0 ? NULL : Py_NewRef(timeout);
}

static PyObject *timeout_int(pl_timeout *timeout)
{
    PL_LOCK(timeout->handle.loop);
    return pl_timeout_id(timeout);
}

static void timeout_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    /* The base's guard against long chains works only for types that use its function directly. */
    Py_TRASHCAN_BEGIN(self, timeout_dealloc);
    Py_CLEAR(((pl_timeout *)self)->id);
    pl_handle_dealloc(self);
    Py_TRASHCAN_END;
}

/* Immediate has all but the first. */
static PyMethodDef methods[] = {
    {"refresh", PL_METHOD(refresh), METH_NOARGS,
     "refresh($self, /)\n--\n\nStart the full delay again, even after firing, but not after "
     "being cleared."},
    {"ref", PL_METHOD(ref), METH_NOARGS, "ref($self, /)\n--\n\nKeep run_script() going."},
    {"unref", PL_METHOD(unref), METH_NOARGS,
     "unref($self, /)\n--\n\nRun only while something else keeps run_script() going."},
    {"has_ref", PL_METHOD(has_ref), METH_NOARGS,
     "has_ref($self, /)\n--\n\nWhether it is referenced."},
    {0},
};

static PyType_Spec timeout_spec = {
    .name = "pyloop.Timeout",
    .basicsize = sizeof(pl_timeout),
    .flags = PL_INTERNAL_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_traverse, pl_handle_traverse},
                             {Py_tp_clear, pl_handle_clear},
                             {Py_tp_dealloc, timeout_dealloc},
                             {Py_tp_methods, methods},
                             {Py_tp_doc, "What set_timeout() and set_interval() return."},
                             {Py_nb_int, timeout_int},
                             {0}},
};

static PyType_Spec immediate_spec = {
    .name = "pyloop.Immediate",
    .basicsize = sizeof(pl_handle),
    .flags = PL_INTERNAL_FLAGS,
    .slots = (PyType_Slot[]){PL_HANDLE_SLOTS,
                             {Py_tp_methods, methods + 1},
                             {Py_tp_doc, "What set_immediate() returns."},
                             {0}},
};

int pl_node_types_exec(PyObject *module, pl_loop_state *shared)
{
    PyObject *base = (PyObject *)shared->handle_type;
    bool done = PL_SET(shared->timeout_type, pl_type_add(module, &timeout_spec, base)) &&
                PL_SET(shared->immediate_type, pl_type_add(module, &immediate_spec, base));
    return done ? 0 : -1;
}
