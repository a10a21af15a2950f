/* What a callback is called, and which line asked for it. A lookup that fails leaves a blank. */
#include "observe/callable.h"
#include "observe/trace.h"

static bool starts_with(PyObject *text, PyObject *prefix)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(prefix);
    if (length > PyUnicode_GET_LENGTH(text)) {
        return false;
    }
    /* This runs for each frame, and paths that differ mostly do so towards the end. */
    if (length > 1 &&
        PyUnicode_READ_CHAR(text, length - 2) != PyUnicode_READ_CHAR(prefix, length - 2)) {
        return false;
    }
    return PyUnicode_Tailmatch(text, prefix, 0, length, -1) > 0;
}

/* An attribute of a coroutine, without the search for its descriptor. */
static PyObject *attribute(PyObject *coroutine, PyObject *descriptor)
{
    return Py_TYPE(descriptor)->tp_descr_get(descriptor, coroutine, NULL);
}

static bool is_hidden(pl_recorder *recorder, PyCodeObject *code)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(recorder->hidden); i++) {
        if (starts_with(code->co_filename, PyTuple_GET_ITEM(recorder->hidden, i))) {
            return true;
        }
    }
    return false;
}

/* Makes the frame the entry's site if it is the user's. Says whether a search outwards is over. */
static bool consider(pl_recorder *recorder, PyFrameObject *frame, pl_trace_entry *entry)
{
    PyCodeObject *code = PyFrame_GetCode(frame);
    bool is_boundary = (PyObject *)code == recorder->boundary;
    if (is_boundary || is_hidden(recorder, code)) {
        Py_DECREF(code);
        return is_boundary;
    }
    Py_XSETREF(entry->site, (PyObject *)code);
    entry->offset = PyFrame_GetLasti(frame);
    return true;
}

void pl_trace_locate(pl_recorder *recorder, pl_trace_entry *entry)
{
    PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get());
    while (frame != NULL && !consider(recorder, frame, entry)) {
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    PyErr_Clear();
}

/* The innermost `await` of the user's at which a coroutine is suspended. One that is about to start
 * is spared a frame object, since its code says where. */
static void locate_await(pl_recorder *recorder, PyObject *coroutine, pl_trace_entry *entry)
{
    if (entry->kind == PL_TRACE_RUN) {
        PyObject *awaited = attribute(coroutine, recorder->shared->cr_await);
        bool is_suspended = awaited != NULL && awaited != Py_None;
        Py_XDECREF(awaited);
        if (!is_suspended) {
            return;
        }
    }
    PyObject *link = Py_NewRef(coroutine);
    while (link != NULL && PyCoro_CheckExact(link)) {
        PyObject *frame = attribute(link, recorder->shared->cr_frame);
        if (frame != NULL && PyFrame_Check(frame)) {
            consider(recorder, (PyFrameObject *)frame, entry);
        }
        Py_SETREF(link, frame ? attribute(link, recorder->shared->cr_await) : NULL);
        Py_XDECREF(frame);
    }
    Py_XDECREF(link);
}

/* A new reference to a C name as a string. The address finds it; the text confirms it. */
static PyObject *text_of(pl_recorder *recorder, const char *name)
{
    PL_LOCK(recorder);
    PyObject **slot = &recorder->texts[(uintptr_t)name % PL_TRACE_TEXTS];
    if (*slot == NULL || PyUnicode_CompareWithASCIIString(*slot, name) != 0) {
        Py_XSETREF(*slot, PyUnicode_InternFromString(name));
    }
    return Py_XNewRef(*slot);
}

/* A new reference to the name of a class, or of the class of anything else. */
static PyObject *class_name(pl_recorder *recorder, PyObject *object)
{
    PyTypeObject *class = PyType_Check(object) ? (PyTypeObject *)object : Py_TYPE(object);
    if (PyType_HasFeature(class, Py_TPFLAGS_HEAPTYPE)) {
        return PyType_GetQualName(class);
    }
    const char *dot = strrchr(class->tp_name, '.');
    return text_of(recorder, dot == NULL ? class->tp_name : dot + 1);
}

static void describe_builtin(pl_recorder *recorder, PyObject *function, pl_trace_entry *entry)
{
    PyObject *self = PyCFunction_GET_SELF(function);
    entry->name = text_of(recorder, ((PyCFunctionObject *)function)->m_ml->ml_name);
    if (entry->name != NULL && self != NULL && !PyModule_Check(self)) {
        entry->detail = class_name(recorder, self);
    }
}

static void describe_object(pl_recorder *recorder, PyObject *target, pl_trace_entry *entry)
{
    if (PyFunction_Check(target)) {
        entry->name = Py_NewRef(((PyFunctionObject *)target)->func_qualname);
        entry->detail = Py_NewRef(PyFunction_GET_CODE(target));
    } else if (PyCoro_CheckExact(target)) {
        entry->name = attribute(target, recorder->shared->cr_qualname);
        entry->detail = entry->name ? attribute(target, recorder->shared->cr_code) : NULL;
        if (entry->detail != NULL && entry->site == NULL) {
            locate_await(recorder, target, entry);
        }
    } else if (PyCFunction_Check(target)) {
        describe_builtin(recorder, target, entry);
    } else if (target != Py_None) {
        entry->name = class_name(recorder, target);
    }
}

void pl_trace_describe(pl_recorder *recorder, pl_handle *handle, pl_trace_entry *entry)
{
    pl_trace_state *shared = recorder->shared;
    PyObject *target = pl_handle_target(handle), *task = NULL;
    if (target != NULL) {
        Py_SETREF(target, Py_NewRef(pl_callable_unwrap(target)));
        task = Py_XNewRef(pl_callable_task(handle->loop, target));
    }
    if (task != NULL) {
        Py_SETREF(target, PyObject_CallOneArg(shared->task_get_coro, task));
        if (target != NULL && entry->kind == PL_TRACE_RUN) {
            entry->task = PyObject_CallOneArg(shared->task_get_name, task);
        }
        Py_DECREF(task);
    }
    if (target != NULL && !PyErr_Occurred()) {
        describe_object(recorder, target, entry);
    }
    PyObject *label = handle->args[0];
    if (target == shared->mark && label != NULL && PyUnicode_CheckExact(label)) {
        Py_XSETREF(entry->detail, Py_NewRef(label));
        entry->is_label = true;
    }
    PyErr_Clear();
    Py_XDECREF(target);
}
