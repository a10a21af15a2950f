/* The tracer as Python sees it: the Recorder type and mark(). */
#include "observe/trace.h"
#include "observe/threads.h"
#include "parts.h"

static pl_trace_state *shared_of(PyObject *module)
{
    return pl_state_part(module, PL_PART_TRACE);
}

static PyObject *time_or_none(int64_t ns)
{
    return ns == PL_TRACE_NO_TIME ? Py_NewRef(Py_None) : PyFloat_FromDouble((double)ns / 1e6);
}

static PyObject *entry_as_tuple(const pl_trace_entry *entry)
{
    PyCodeObject *site = (PyCodeObject *)entry->site;
    return Py_BuildValue(
        "iNNdIIiiNNNNNNNN", entry->kind, time_or_none(entry->time_ns),
        time_or_none(entry->until_ns), (double)entry->real_ns / 1e6, entry->origin,
        entry->iteration, entry->phase, entry->queue, PyBool_FromLong(entry->is_on_loop),
        PyBool_FromLong(entry->is_in_callback), PyBool_FromLong(entry->is_label),
        pl_or_none(entry->name), pl_or_none(entry->detail), pl_or_none(entry->task),
        pl_or_none(site == NULL ? NULL : site->co_filename),
        site == NULL ? Py_NewRef(Py_None) : PyLong_FromLong(pl_code_line(site, entry->offset)));
}

static Py_ssize_t recorder_length(PyObject *self)
{
    pl_recorder *recorder = (pl_recorder *)self;
    PL_LOCK(recorder);
    return recorder->size;
}

static PyObject *recorder_item(PyObject *self, Py_ssize_t position)
{
    if (position < 0 || position >= recorder_length(self)) {
        return PyErr_Format(PyExc_IndexError, "the log has no entry %zd", position);
    }
    pl_trace_entry entry = pl_recorder_read((pl_recorder *)self, position);
    return entry_as_tuple(&entry);
}

static PyObject *recorder_labels(pl_recorder *recorder, PyObject *unused)
{
    PyObject *labels = PyList_New(0);
    Py_ssize_t size = recorder_length((PyObject *)recorder);
    for (Py_ssize_t i = 0; labels != NULL && i < size; i++) {
        pl_trace_entry entry = pl_recorder_read(recorder, i);
        if (entry.kind == PL_TRACE_MARK && PyList_Append(labels, entry.name) < 0) {
            Py_CLEAR(labels);
        }
    }
    return labels;
}

static PyObject *recorder_attach(pl_recorder *recorder, PyObject *object)
{
    pl_loop *loop = pl_loop_cast(PyType_GetModuleState(Py_TYPE(recorder)), object);
    return loop == NULL ? NULL : pl_none_unless_failed(pl_recorder_attach(recorder, loop));
}

static bool stop_recording(pl_recorder *recorder)
{
    PL_LOCK(recorder);
    bool was_open = recorder->is_open;
    recorder->is_open = false;
    return was_open;
}

static PyObject *recorder_close(pl_recorder *recorder, PyObject *unused)
{
    if (!stop_recording(recorder)) {
        Py_RETURN_NONE;
    }
    pl_recorder_detach(recorder);
    return PyObject_CallMethod(recorder->shared->recorders, "remove", "O", recorder);
}

static PyObject *recorder_dropped(PyObject *self, void *unused)
{
    pl_recorder *recorder = (pl_recorder *)self;
    PL_LOCK(recorder);
    return PyLong_FromSsize_t(recorder->dropped);
}

static void recorder_dealloc(pl_recorder *recorder)
{
    for (Py_ssize_t i = 0; i < recorder->size; i++) {
        pl_trace_entry_clear(&recorder->entries[i]);
    }
    PyMem_Free(recorder->entries);
    for (int i = 0; i < PL_TRACE_TEXTS; i++) {
        Py_XDECREF(recorder->texts[i]);
    }
    Py_XDECREF(recorder->hidden);
    Py_XDECREF(recorder->boundary);
    pl_object_free(recorder);
}

static PyObject *open_recorder(PyObject *module, PyObject *args)
{
    pl_trace_state *shared = shared_of(module);
    Py_ssize_t limit;
    PyObject *hidden, *boundary;
    if (!PyArg_ParseTuple(args, "nO!O!:open_recorder", &limit, &PyTuple_Type, &hidden, &PyCode_Type,
                          &boundary)) {
        return NULL;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(hidden); i++) {
        if (!PyUnicode_Check(PyTuple_GET_ITEM(hidden, i))) {
            return PyErr_Format(PyExc_TypeError, "open_recorder() needs a tuple of strings");
        }
    }
    pl_recorder *recorder = (pl_recorder *)PyType_GenericAlloc(shared->recorder_type, 0);
    if (recorder == NULL) {
        return NULL;
    }
    recorder->shared = shared;
    recorder->limit = limit;
    recorder->hidden = Py_NewRef(hidden);
    recorder->boundary = Py_NewRef(boundary);
    recorder->observer = (pl_observer){&pl_trace_hooks, (PyObject *)recorder};
    pl_recorder_init(recorder);
    if (PyList_Append(shared->recorders, (PyObject *)recorder) < 0) {
        Py_CLEAR(recorder);
    }
    return (PyObject *)recorder;
}

/* A mark goes to the traces of the running loop; without one, to those that this thread opened;
 * and from a thread that has neither, such as a pool's, to all. */
static void deliver(PyObject *recorders, PyObject *label)
{
    pl_loop *running = pl_loop_find_running();
    unsigned long thread = PyThread_get_thread_ident();
    pl_recorder **each = (pl_recorder **)PySequence_Fast_ITEMS(recorders);
    Py_ssize_t count = PyTuple_GET_SIZE(recorders);
    bool only_own = false;
    for (Py_ssize_t i = 0; running == NULL && i < count; i++) {
        only_own |= each[i]->thread == thread;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!only_own || each[i]->thread == thread) {
            pl_recorder_mark(each[i], running, label);
        }
    }
}

static PyObject *mark(PyObject *module, PyObject *label)
{
    pl_trace_state *shared = shared_of(module);
    if (!PyUnicode_Check(label)) {
        return PyErr_Format(PyExc_TypeError, "mark() needs a str for its label, not %s",
                            Py_TYPE(label)->tp_name);
    }
    if (PyList_GET_SIZE(shared->recorders) == 0) {
        Py_RETURN_NONE;
    }
    PyObject *text = PyUnicode_FromObject(label);
    PyObject *recorders = text == NULL ? NULL : PyList_AsTuple(shared->recorders);
    if (recorders != NULL) {
        deliver(recorders, text);
    }
    Py_XDECREF(text);
    return pl_none_unless_failed(pl_discard(recorders));
}

static PyMethodDef recorder_methods[] = {
    {"attach", PL_METHOD(recorder_attach), METH_O, NULL},
    {"close", PL_METHOD(recorder_close), METH_NOARGS, NULL},
    {"labels", PL_METHOD(recorder_labels), METH_NOARGS, NULL},
    {NULL},
};

static PyGetSetDef recorder_getset[] = {{.name = "dropped", .get = recorder_dropped}, {NULL}};

static PyType_Slot recorder_slots[] = {
    {Py_tp_dealloc, recorder_dealloc}, {Py_tp_methods, recorder_methods},
    {Py_tp_getset, recorder_getset},   {Py_sq_length, recorder_length},
    {Py_sq_item, recorder_item},       {0, NULL},
};

static PyType_Spec recorder_spec = {
    .name = "pyloop._core.Recorder",
    .basicsize = sizeof(pl_recorder),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = recorder_slots,
};

static PyMethodDef functions[] = {
    {"open_recorder", open_recorder, METH_VARARGS, NULL},
    {"mark", mark, METH_O,
     "mark($module, label, /)\n--\n\n"
     "Label this moment in the traces that are on. Any thread may call it."},
    {NULL},
};

static PyObject *coroutine_descriptor(const char *name)
{
    PyObject *members = PyObject_GetAttrString((PyObject *)&PyCoro_Type, "__dict__");
    PyObject *descriptor = members == NULL ? NULL : PyMapping_GetItemString(members, name);
    Py_XDECREF(members);
    return descriptor;
}

int pl_trace_exec(PyObject *module)
{
    pl_trace_state *shared = pl_state_create(module, PL_PART_TRACE, sizeof *shared);
    PyObject *task_type = ((pl_loop_state *)pl_state_part(module, PL_PART_LOOP))->task_type;
    bool is_ready =
        shared != NULL && PL_SET(shared->cr_qualname, coroutine_descriptor("__qualname__")) &&
        PL_SET(shared->cr_code, coroutine_descriptor("cr_code")) &&
        PL_SET(shared->cr_frame, coroutine_descriptor("cr_frame")) &&
        PL_SET(shared->cr_await, coroutine_descriptor("cr_await")) &&
        PL_SET(shared->recorders, PyList_New(0)) && PyModule_AddFunctions(module, functions) == 0 &&
        PL_SET(shared->recorder_type, pl_type_add(module, &recorder_spec, NULL)) &&
        PL_SET(shared->mark, PyObject_GetAttrString(module, "mark")) &&
        PL_SET(shared->task_get_name, PyObject_GetAttrString(task_type, "get_name")) &&
        PL_SET(shared->task_get_coro, PyObject_GetAttrString(task_type, "get_coro"));
    return is_ready ? 0 : -1;
}
