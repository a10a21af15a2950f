/* LoopBase: the native half of pyloop.Loop, including the state that asyncio's half reads and
 * writes under its own private names. */
#include "loop/clock.h"
#include "loop/module.h"

static PyObject *loop_time(pl_loop *loop, PyObject *unused)
{
    PL_LOCK(loop);
    return PyFloat_FromDouble(pl_seconds(pl_loop_now_ns(loop)));
}

static PyObject *create_future(pl_loop *loop, PyObject *unused)
{
    PL_LOCK(loop);
    return pl_loop_create_future(loop);
}

static PyObject *get_debug(pl_loop *loop, void *unused)
{
    PL_LOCK(loop);
    return PyBool_FromLong(loop->debug);
}

static PyObject *is_closed(pl_loop *loop, void *unused)
{
    PL_LOCK(loop);
    return PyBool_FromLong(loop->closed);
}

static PyObject *is_running(pl_loop *loop, void *unused)
{
    PyObject *thread = PyObject_GetAttr((PyObject *)loop, loop->shared->names._thread_id);
    Py_XDECREF(thread);
    return thread == NULL ? NULL : PyBool_FromLong(thread != Py_None);
}

static PyObject *is_stopping(pl_loop *loop, void *unused)
{
    PL_LOCK(loop);
    return PyBool_FromLong(loop->stopping);
}

static PyObject *call_body(pl_loop *loop, PyObject *body)
{
    return pl_loop_call(loop, body, NULL, 0);
}

static PyObject *while_running(pl_loop *loop, PyObject *body)
{
    return pl_loop_while_running(loop, call_body, body);
}

static PyObject *abort_run(pl_loop *loop, PyObject *error)
{
    PL_LOCK(loop);
    if (!PyExceptionInstance_Check(error)) {
        return PyErr_Format(PyExc_TypeError, "expected an exception, got %R", error);
    }
    PyErr_SetRaisedException(Py_NewRef(error));
    bool is_first = pl_loop_abort(loop);
    PyErr_Clear();
    return PyBool_FromLong(is_first);
}

static int truth_of(PyObject *value)
{
    if (value == NULL) {
        PyErr_SetString(PyExc_AttributeError, "this attribute cannot be deleted");
        return -1;
    }
    return PyObject_IsTrue(value);
}

static int set_flag(pl_loop *loop, PyObject *value, void *offset)
{
    int truth = truth_of(value);
    PL_LOCK(loop);
    if (truth >= 0) {
        *(bool *)pl_field_in(loop, offset) = truth;
    }
    return truth < 0 ? -1 : 0;
}

static int set_closed(pl_loop *loop, PyObject *value, void *unused)
{
    int truth = truth_of(value);
    PL_LOCK(loop);
    return truth < 0 ? -1 : truth ? pl_loop_close(loop) : pl_loop_check_open(loop);
}

static PyObject *get_task_factory(pl_loop *loop, void *unused)
{
    PL_LOCK(loop);
    return pl_or_none(loop->task_factory);
}

static int set_task_factory(pl_loop *loop, PyObject *factory, void *unused)
{
    PL_LOCK(loop);
    Py_XSETREF(loop->task_factory, factory == Py_None ? NULL : Py_XNewRef(factory));
    return 0;
}

static PyObject *get_current_handle(pl_loop *loop, void *unused)
{
    PL_LOCK(loop);
    return pl_or_none(loop->current);
}

static int ignore(pl_loop *loop, PyObject *value, void *unused)
{
    return 0;
}

static PyObject *get_phase(pl_loop *loop, void *unused)
{
    PL_LOCK(loop);
    return PyLong_FromLong(loop->phase);
}

static int note_override(pl_loop *loop, PyObject *name, PyCFunction ours, bool *is_overridden)
{
    PyObject *method = PyObject_GetAttr((PyObject *)loop, name);
    if (method == NULL) {
        return -1;
    }
    bool is_ours = PyCFunction_Check(method) && PyCFunction_GET_SELF(method) == (PyObject *)loop &&
                   PyCFunction_GET_FUNCTION(method) == ours;
    Py_DECREF(method);
    PL_LOCK(loop);
    *is_overridden = !is_ours;
    return 0;
}

/* Subclasses and tests replace time() and call_at(), and expect other timers to follow. */
static int note_overrides(pl_loop *loop)
{
    pl_loop_state *shared = loop->shared;
    return note_override(loop, shared->names.time, PL_METHOD(loop_time), &loop->has_custom_time) < 0
               ? -1
               : note_override(loop, shared->names.call_at, PL_METHOD(pl_loop_call_at),
                               &loop->has_custom_call_at);
}

static int loop_setattro(pl_loop *loop, PyObject *name, PyObject *value)
{
    if (PyObject_GenericSetAttr((PyObject *)loop, name, value) < 0) {
        return -1;
    }
    bool matters = PyUnicode_Compare(name, loop->shared->names.time) == 0 ||
                   PyUnicode_Compare(name, loop->shared->names.call_at) == 0;
    return matters ? note_overrides(loop) : 0;
}

static PyObject *loop_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    pl_state *state = pl_state_of_type(type);
    /* object.__new__ also prepares a subclass's instance dictionary for fast access. */
    pl_loop *loop =
        state == NULL ? NULL
                      : (pl_loop *)PyBaseObject_Type.tp_new(
                            type, ((pl_loop_state *)state->parts[PL_PART_LOOP])->empty_tuple, NULL);
    if (loop != NULL && (pl_loop_open(loop, state) < 0 || note_overrides(loop) < 0)) {
        PyObject *error = PyErr_GetRaisedException();
        pl_loop_clear((PyObject *)loop);
        Py_CLEAR(loop);
        PyErr_SetRaisedException(error);
    }
    return (PyObject *)loop;
}

static void loop_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    if (((pl_loop *)self)->state != NULL) {
        pl_loop_clear(self);
    }
    pl_object_free(self);
}

static PyMethodDef methods[] = {
    {"call_soon", PL_METHOD(pl_loop_call_soon), PL_FASTCALL_KEYWORDS,
     "call_soon($self, /, callback, *args, context=None)\n--\n\n"
     "Run callback(*args) in the next poll phase."},
    {"call_soon_threadsafe", PL_METHOD(pl_loop_call_soon_threadsafe), PL_FASTCALL_KEYWORDS,
     "call_soon_threadsafe($self, /, callback, *args, context=None)\n--\n\n"
     "Like call_soon(), from any thread."},
    {"call_later", PL_METHOD(pl_loop_call_later), PL_FASTCALL_KEYWORDS,
     "call_later($self, /, delay, callback, *args, context=None)\n--\n\n"
     "Run callback(*args) in the timers phase, `delay` seconds from now."},
    {"call_at", PL_METHOD(pl_loop_call_at), PL_FASTCALL_KEYWORDS,
     "call_at($self, /, when, callback, *args, context=None)\n--\n\n"
     "Run callback(*args) in the timers phase, once time() reaches `when`."},
    {"create_future", PL_METHOD(create_future), METH_NOARGS,
     "create_future($self, /)\n--\n\nReturn a new asyncio.Future."},
    {"create_task", PL_METHOD(pl_loop_create_task), PL_FASTCALL_KEYWORDS,
     "create_task($self, /, coro, *, name=None, context=None, **kwargs)\n--\n\n"
     "Run a coroutine as an asyncio.Task."},
    {"time", PL_METHOD(loop_time), METH_NOARGS, "time($self, /)\n--\n\nThe clock, in seconds."},
    {"get_debug", PL_METHOD(get_debug), METH_NOARGS, "get_debug($self, /)\n--\n\n"},
    {"is_closed", PL_METHOD(is_closed), METH_NOARGS, "is_closed($self, /)\n--\n\n"},
    {"is_running", PL_METHOD(is_running), METH_NOARGS, "is_running($self, /)\n--\n\n"},
    {"_add_reader", PL_METHOD(pl_loop_add_reader), PL_FASTCALL_KEYWORDS, NULL},
    {"_add_writer", PL_METHOD(pl_loop_add_writer), PL_FASTCALL_KEYWORDS, NULL},
    {"_remove_reader", PL_METHOD(pl_loop_remove_reader), METH_O, NULL},
    {"_remove_writer", PL_METHOD(pl_loop_remove_writer), METH_O, NULL},
    {"_reference_reader", PL_METHOD(pl_loop_reference_reader), METH_FASTCALL, NULL},
    {"_watch_of", PL_METHOD(pl_loop_watch_of), METH_O, NULL},
    {"_native_transports", PL_METHOD(pl_loop_native_transports), METH_NOARGS, NULL},
    {"_waiting", PL_METHOD(pl_loop_waiting), METH_NOARGS, NULL},
    {"_drop_node_work", PL_METHOD(pl_loop_drop_node_work), METH_NOARGS, NULL},
    {"_while_running", PL_METHOD(while_running), METH_O, NULL},
    {"_turn", PL_METHOD(pl_loop_turn), METH_O, NULL},
    {"_call_main", PL_METHOD(pl_loop_call_main), METH_FASTCALL, NULL},
    {"_abort", PL_METHOD(abort_run), METH_O, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"_closed", (getter)is_closed, (setter)set_closed, NULL, NULL},
    {"_debug", (getter)get_debug, (setter)set_flag, NULL, PL_FIELD(pl_loop, debug)},
    {"_stopping", (getter)is_stopping, (setter)set_flag, NULL, PL_FIELD(pl_loop, stopping)},
    {"_task_factory", (getter)get_task_factory, (setter)set_task_factory, NULL, NULL},
    {"_current_handle", (getter)get_current_handle, (setter)ignore, NULL, NULL},
    {"_phase", (getter)get_phase, NULL, NULL, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "pyloop._core.LoopBase",
    .basicsize = sizeof(pl_loop),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, loop_new},
                             {Py_tp_traverse, pl_loop_traverse},
                             {Py_tp_clear, pl_loop_clear},
                             {Py_tp_dealloc, loop_dealloc},
                             {Py_tp_setattro, loop_setattro},
                             {Py_tp_methods, methods},
                             {Py_tp_getset, attributes},
                             {0}},
};

int pl_loop_exec(PyObject *module)
{
    pl_loop_state *shared = pl_state_create(module, PL_PART_LOOP, sizeof *shared);
    bool done = shared != NULL && pl_intern(&shared->names, PL_LOOP_NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(shared->empty_tuple, PyTuple_New(0)) &&
                /* asyncio first: importing _asyncio before it splits their state on 3.11. */
                PL_SET(shared->base_loop_type, pl_import("asyncio", "BaseEventLoop")) &&
                PL_SET(shared->future_type, pl_import("_asyncio", "Future")) &&
                PL_SET(shared->task_type, pl_import("_asyncio", "Task")) &&
                PL_SET(shared->futures_dict, pl_import("asyncio.futures", "__dict__")) &&
                PL_SET(shared->tasks_dict, pl_import("asyncio.tasks", "__dict__")) &&
                PL_SET(shared->loop_type, pl_type_add(module, &spec, NULL)) &&
                pl_handle_types_exec(module, shared) == 0 && pl_node_api_exec(module, shared) == 0;
    return done ? 0 : -1;
}
