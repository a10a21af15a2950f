/* The shortcut through asyncio's StreamReader: taking data that is already there, and feeding it.
 */
#include "io/shortcut.h"

#define NAMES(X)                                                                                   \
    X(_buffer)                                                                                     \
    X(_eof)                                                                                        \
    X(_exception)                                                                                  \
    X(_limit)                                                                                      \
    X(_maybe_resume_transport)                                                                     \
    X(_paused)                                                                                     \
    X(_waiter)                                                                                     \
    X(cancelled)                                                                                   \
    X(feed_data)                                                                                   \
    X(set_result)

typedef struct {
    PyObject *feed_data; /* asyncio's */
    struct {
        NAMES(PL_NAME_FIELD)
    } names;
} reader_state;

static reader_state *state_of(PyObject *module)
{
    return ((pl_state *)PyModule_GetState(module))->parts[PL_PART_READER];
}

/* Returns the size of what to take from the front, or 0 to leave the call to asyncio, or -1. */
typedef Py_ssize_t measure(reader_state *state, PyObject *reader, PyObject *wanted,
                           const char *data, Py_ssize_t size);

static Py_ssize_t as_size(PyObject *wanted)
{
    int overflow;
    long size = PyLong_CheckExact(wanted) ? PyLong_AsLongAndOverflow(wanted, &overflow) : 0;
    return Py_MAX(size, 0);
}

static Py_ssize_t up_to(reader_state *state, PyObject *reader, PyObject *wanted, const char *data,
                        Py_ssize_t size)
{
    Py_ssize_t limit = as_size(wanted);
    return Py_MIN(limit, size);
}

static Py_ssize_t exactly(reader_state *state, PyObject *reader, PyObject *wanted, const char *data,
                          Py_ssize_t size)
{
    Py_ssize_t needed = as_size(wanted);
    return needed <= size ? needed : 0;
}

static Py_ssize_t until(reader_state *state, PyObject *reader, PyObject *wanted, const char *data,
                        Py_ssize_t size)
{
    Py_ssize_t length = PyBytes_CheckExact(wanted) ? PyBytes_GET_SIZE(wanted) : 0;
    const char *found =
        length == 0 ? NULL : memmem(data, (size_t)size, PyBytes_AS_STRING(wanted), (size_t)length);
    if (found == NULL) {
        return 0;
    }
    Py_ssize_t start = found - data;
    PyObject *limit = PyObject_GetAttr(reader, state->names._limit);
    Py_ssize_t taken = limit == NULL ? -1 : start <= as_size(limit) ? start + length : 0;
    Py_XDECREF(limit);
    return taken;
}

/* `buffer.take_bytes(size)`, which is public from Python 3.15. */
static PyObject *take_bytes(PyObject *buffer, Py_ssize_t size)
{
    PyByteArrayObject *array = (PyByteArrayObject *)buffer;
    Py_ssize_t left = PyByteArray_GET_SIZE(buffer) - size;
    if (left < 0 || array->ob_exports > 0) {
        Py_RETURN_NONE;
    }
    PyObject *data = PyBytes_FromStringAndSize(PyByteArray_AS_STRING(buffer), size);
    if (data != NULL && left > 0) {
        array->ob_start += size;
        Py_SET_SIZE(array, left);
    } else if (data != NULL && PyByteArray_Resize(buffer, 0) < 0) {
        Py_CLEAR(data);
    }
    return data;
}

static PyObject *take(PyObject *module, PyObject *const *args, Py_ssize_t count, measure *size_of)
{
    if (count != 2) {
        return PyErr_Format(PyExc_TypeError, "expected 2 arguments, got %zd", count);
    }
    reader_state *state = state_of(module);
    PyObject *reader = args[0], *data;
    int is_sound = pl_attribute_is(reader, state->names._exception, Py_None);
    PyObject *buffer = is_sound < 0 ? NULL : PyObject_GetAttr(reader, state->names._buffer);
    if (buffer == NULL) {
        return NULL;
    }
    Py_BEGIN_CRITICAL_SECTION(buffer);
    Py_ssize_t size = !is_sound || !PyByteArray_CheckExact(buffer)
                          ? 0
                          : size_of(state, reader, args[1], PyByteArray_AS_STRING(buffer),
                                    PyByteArray_GET_SIZE(buffer));
    data = size > 0 ? take_bytes(buffer, size) : pl_none_unless_failed((int)size);
    Py_END_CRITICAL_SECTION();
    Py_DECREF(buffer);
    int is_paused =
        data == NULL || data == Py_None ? 0 : pl_attribute_is_true(reader, state->names._paused);
    if (is_paused < 0 || (is_paused && pl_discard(PyObject_CallMethodNoArgs(
                                           reader, state->names._maybe_resume_transport)) < 0)) {
        Py_CLEAR(data);
    }
    return data;
}

static PyObject *take_up_to(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return take(module, args, count, up_to);
}

static PyObject *take_exactly(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return take(module, args, count, exactly);
}

static PyObject *take_until(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return take(module, args, count, until);
}

static int wake(reader_state *state, PyObject *reader)
{
    PyObject *waiter = PyObject_GetAttr(reader, state->names._waiter);
    int status = waiter == NULL ? -1 : 0;
    if (waiter != NULL && waiter != Py_None) {
        status = PyObject_SetAttr(reader, state->names._waiter, Py_None) < 0
                     ? -1
                     : pl_truth(PyObject_CallMethodNoArgs(waiter, state->names.cancelled));
        if (status == 0) {
            status =
                pl_discard(PyObject_CallMethodOneArg(waiter, state->names.set_result, Py_None));
        }
    }
    Py_XDECREF(waiter);
    return status < 0 ? -1 : 0;
}

/* Appends unless that would call for flow control, and says whether it did, or -1. */
static int append(reader_state *state, PyObject *reader, PyObject *data)
{
    int is_open = pl_attribute_is(reader, state->names._eof, Py_False);
    PyObject *limit = is_open < 0 ? NULL : PyObject_GetAttr(reader, state->names._limit);
    PyObject *buffer = limit == NULL ? NULL : PyObject_GetAttr(reader, state->names._buffer);
    int status = buffer == NULL ? -1 : 0;
    if (buffer != NULL && is_open && PyByteArray_CheckExact(buffer) &&
        (PyByteArray_GET_SIZE(buffer) + PyBytes_GET_SIZE(data) + 1) / 2 <= as_size(limit)) {
        status = pl_discard(PySequence_InPlaceConcat(buffer, data)) < 0 ? -1 : 1;
    }
    Py_XDECREF(buffer);
    Py_XDECREF(limit);
    return status;
}

static PyObject *feed_data(PyObject *module, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords)
{
    reader_state *state = state_of(module);
    bool is_plain = count == 2 && keywords == NULL && PyBytes_CheckExact(args[1]) &&
                    PyBytes_GET_SIZE(args[1]) > 0;
    int appended = is_plain ? append(state, args[0], args[1]) : 0;
    if (appended == 0) {
        return PyObject_Vectorcall(state->feed_data, args, (size_t)count, keywords);
    }
    return appended < 0 ? NULL : pl_none_unless_failed(wake(state, args[0]));
}

/* The shortcut is the protocol's own weak reference to its reader. */
static int receive(pl_loop *loop, PyObject *shortcut, PyObject *data)
{
    reader_state *state = loop->state->parts[PL_PART_READER];
    PyObject *args[] = {NULL, data};
    int status = PyWeakref_GetRef(shortcut, &args[0]);
    if (status > 0) {
        status = pl_discard(pl_loop_call_method(loop, state->names.feed_data, args, 2));
        Py_DECREF(args[0]);
    }
    return status;
}

const pl_receiver *pl_reader_receiver(pl_loop *loop, PyObject *shortcut)
{
    static const pl_receiver receiver = {receive, NULL};
    return PyWeakref_CheckRef(shortcut) ? &receiver : NULL;
}

#define TAKE(name, parameter)                                                                      \
    {#name, PL_METHOD(name), METH_FASTCALL, #name "($module, reader, " parameter ", /)\n--\n\n"}

static PyMethodDef functions[] = {
    TAKE(take_up_to, "n"),
    TAKE(take_exactly, "n"),
    TAKE(take_until, "separator"),
    {0},
};

int pl_reader_exec(PyObject *module)
{
    static PyMethodDef feed = {"feed_data", PL_METHOD(feed_data), PL_FASTCALL_KEYWORDS, NULL};
    reader_state *state = pl_state_create(module, PL_PART_READER, sizeof *state);
    PyObject *base = state == NULL ? NULL : pl_import("asyncio", "StreamReader");
    bool done = base != NULL && pl_intern(&state->names, NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(state->feed_data, PyObject_GetAttr(base, state->names.feed_data)) &&
                pl_method_add(module, &feed) == 0;
    Py_XDECREF(base);
    return done ? PyModule_AddFunctions(module, functions) : -1;
}
