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
    X(create_future) X(_loop) X(set_result)

/* asyncio's methods that we stand in for, unless one has been patched. */
#define METHODS(X) X(feed_data) X(read) X(readexactly) X(readline) X(readuntil)
enum { FEED_DATA, READ, READEXACTLY, READLINE, READUNTIL, METHOD_COUNT };

typedef struct {
    PyObject *base, *originals[METHOD_COUNT], *data_received;
    union {
        struct {
            METHODS(PL_NAME_FIELD)
            NAMES(PL_NAME_FIELD)
        } names;
        PyObject *method_names[METHOD_COUNT];
    };
} reader_state;

static reader_state *state_of(PyObject *module)
{
    return pl_state_part(module, PL_PART_READER);
}

/* Whether a range of those methods is still asyncio's own. Never raises. */
static bool is_unpatched(reader_state *state, int first, int last)
{
    bool same = true;
    for (int i = first; same && i <= last; i++) {
        PyObject *current = pl_method_or_self(state->base, state->method_names[i]);
        same = current == state->originals[i];
        Py_DECREF(current);
    }
    return same;
}

/* Returns the size to take from the front, 0 if more data is needed, or UNUSUAL. */
typedef Py_ssize_t measure(PyObject *wanted, const char *data, Py_ssize_t size);
enum { UNUSUAL = -1 };

static Py_ssize_t as_size(PyObject *wanted)
{
    int overflow;
    long size = PyLong_CheckExact(wanted) ? PyLong_AsLongAndOverflow(wanted, &overflow) : 0;
    return size > 0 ? size : UNUSUAL;
}

static Py_ssize_t up_to(PyObject *wanted, const char *data, Py_ssize_t size)
{
    Py_ssize_t limit = as_size(wanted);
    return Py_MIN(limit, size);
}

static Py_ssize_t exactly(PyObject *wanted, const char *data, Py_ssize_t size)
{
    Py_ssize_t needed = as_size(wanted);
    return needed <= size ? needed : 0;
}

static Py_ssize_t until(PyObject *wanted, const char *data, Py_ssize_t size)
{
    Py_ssize_t length = PyBytes_CheckExact(wanted) ? PyBytes_GET_SIZE(wanted) : 0;
    if (length == 0) {
        return UNUSUAL;
    }
    const char *found = memmem(data, (size_t)size, PyBytes_AS_STRING(wanted), (size_t)length);
    return found == NULL ? 0 : found - data + length;
}

/* The reader's limit, or UNUSUAL. Never raises. */
static Py_ssize_t limit_of(reader_state *state, PyObject *reader)
{
    PyObject *limit = pl_method_or_self(reader, state->names._limit);
    Py_ssize_t size = as_size(limit);
    Py_DECREF(limit);
    return size;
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

/* Returns the data; empty bytes if there is not enough yet; or None to leave the call to asyncio.
 * Like asyncio's, a call that has waited takes its data even if an error has come since. */
static PyObject *take(PyObject *module, PyObject *const *args, Py_ssize_t count, measure *size_of,
                      int first_method, int last_method)
{
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "expected 3 arguments, got %zd", count);
    }
    reader_state *state = state_of(module);
    PyObject *reader = args[0], *data;
    int is_sound = args[2] == Py_True ? 1
                   : !is_unpatched(state, first_method, last_method)
                       ? 0
                       : pl_attribute_is(reader, state->names._exception, Py_None);
    Py_ssize_t limit = size_of == until && is_sound > 0 ? limit_of(state, reader) : PY_SSIZE_T_MAX;
    PyObject *buffer = is_sound < 0 ? NULL : PyObject_GetAttr(reader, state->names._buffer);
    if (buffer == NULL) {
        return NULL;
    }
    Py_ssize_t size = UNUSUAL;
    Py_BEGIN_CRITICAL_SECTION(buffer);
    if (is_sound && PyByteArray_CheckExact(buffer)) {
        size = size_of(args[1], PyByteArray_AS_STRING(buffer), PyByteArray_GET_SIZE(buffer));
    }
    bool overruns = size > 0 && size_of == until && size - PyBytes_GET_SIZE(args[1]) > limit;
    data = size == UNUSUAL || overruns ? Py_NewRef(Py_None)
           : size == 0                 ? PyBytes_FromStringAndSize(NULL, 0)
                                       : take_bytes(buffer, size);
    Py_END_CRITICAL_SECTION();
    Py_DECREF(buffer);
    int is_paused = data == NULL || data == Py_None || size == 0
                        ? 0
                        : pl_attribute_is_true(reader, state->names._paused);
    if (is_paused < 0 || (is_paused && pl_discard(PyObject_CallMethodNoArgs(
                                           reader, state->names._maybe_resume_transport)) < 0)) {
        Py_CLEAR(data);
    }
    return data;
}

static PyObject *take_up_to(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return take(module, args, count, up_to, READ, READ);
}

static PyObject *take_exactly(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return take(module, args, count, exactly, READEXACTLY, READEXACTLY);
}

static PyObject *take_until(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return take(module, args, count, until, READLINE, READUNTIL);
}

/* Returns the future for the next data, or None if anything but waiting is called for. */
static PyObject *start_waiting(PyObject *module, PyObject *reader)
{
    reader_state *state = state_of(module);
    PyObject *obstacles[] = {state->names._buffer, state->names._eof, state->names._paused,
                             state->names._waiter};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(obstacles); i++) {
        int is_there = pl_attribute_is_true(reader, obstacles[i]);
        if (is_there != 0) {
            return pl_none_unless_failed(is_there);
        }
    }
    PyObject *loop = PyObject_GetAttr(reader, state->names._loop);
    PyObject *waiter = loop ? PyObject_CallMethodNoArgs(loop, state->names.create_future) : NULL;
    Py_XDECREF(loop);
    if (waiter != NULL && PyObject_SetAttr(reader, state->names._waiter, waiter) < 0) {
        Py_CLEAR(waiter);
    }
    return waiter;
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
    Py_ssize_t limit = is_open > 0 ? limit_of(state, reader) : UNUSUAL;
    PyObject *buffer = is_open < 0 ? NULL : PyObject_GetAttr(reader, state->names._buffer);
    int status = buffer == NULL ? -1 : 0;
    if (buffer != NULL && PyByteArray_CheckExact(buffer) &&
        (PyByteArray_GET_SIZE(buffer) + PyBytes_GET_SIZE(data) + 1) / 2 <= limit) {
        status = pl_discard(PySequence_InPlaceConcat(buffer, data)) < 0 ? -1 : 1;
    }
    Py_XDECREF(buffer);
    return status;
}

static PyObject *feed_data(PyObject *module, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords)
{
    reader_state *state = state_of(module);
    bool is_plain = count == 2 && keywords == NULL && PyBytes_CheckExact(args[1]) &&
                    PyBytes_GET_SIZE(args[1]) > 0 && is_unpatched(state, FEED_DATA, FEED_DATA);
    int appended = is_plain ? append(state, args[0], args[1]) : 0;
    if (appended == 0) {
        return pl_call_attribute(state->base, state->names.feed_data, args, count, keywords);
    }
    return appended < 0 ? NULL : pl_none_unless_failed(wake(state, args[0]));
}

/* The shortcut is the protocol's own weak reference to its reader. */
static int deliver(pl_stream *stream, PyObject *shortcut, PyObject *data)
{
    pl_loop *loop = stream->loop;
    reader_state *state = loop->state->parts[PL_PART_READER];
    PyObject *method =
        PyObject_GetAttr(stream->protocol, pl_io_state_of(loop)->names.data_received);
    PyObject *args[] = {NULL, data};
    int status;
    if (method == NULL || !PyMethod_Check(method) ||
        PyMethod_GET_FUNCTION(method) != state->data_received) {
        status = method == NULL ? -1 : pl_discard(pl_loop_call(loop, method, &data, 1));
    } else {
        status = PyWeakref_GetRef(shortcut, &args[0]);
        status = status <= 0
                     ? status
                     : pl_discard(pl_loop_call_method(loop, state->names.feed_data, args, 2));
    }
    Py_XDECREF(args[0]);
    Py_XDECREF(method);
    return status;
}

static int receive(pl_stream *stream, PyObject *shortcut, PyObject *buffer, Py_ssize_t size)
{
    PyObject *data = pl_buffer_finish(stream->io, buffer, size);
    int status = data == NULL ? -1 : deliver(stream, shortcut, data);
    Py_XDECREF(data);
    return status;
}

const pl_receiver *pl_reader_receiver(pl_loop *loop, PyObject *shortcut)
{
    static const pl_receiver receiver = {receive, NULL};
    return PyWeakref_CheckRef(shortcut) ? &receiver : NULL;
}

#define TAKE(name, parameter)                                                                      \
    {#name, PL_METHOD(name), METH_FASTCALL,                                                        \
     #name "($module, reader, " parameter ", has_waited, /)\n--\n\n"}

static PyMethodDef functions[] = {
    TAKE(take_up_to, "n"),
    TAKE(take_exactly, "n"),
    TAKE(take_until, "separator"),
    {"start_waiting", start_waiting, METH_O, "start_waiting($module, reader, /)\n--\n\n"},
    {0},
};

int pl_reader_exec(PyObject *module)
{
    static PyMethodDef feed = {"feed_data", PL_METHOD(feed_data), PL_FASTCALL_KEYWORDS, NULL};
    reader_state *state = pl_state_create(module, PL_PART_READER, sizeof *state);
    pl_io_state *io_state = pl_state_part(module, PL_PART_IO);
    bool done =
        state != NULL && pl_intern(&state->names, METHODS(PL_NAME_TEXT) NAMES(PL_NAME_TEXT)) == 0 &&
        PL_SET(state->base, pl_import("asyncio", "StreamReader")) &&
        PL_SET(state->data_received,
               PyObject_GetAttr(io_state->stream_protocol_type, io_state->names.data_received)) &&
        pl_method_add(module, &feed) == 0;
    for (int i = 0; done && i < METHOD_COUNT; i++) {
        done = PL_SET(state->originals[i], PyObject_GetAttr(state->base, state->method_names[i]));
    }
    return done ? PyModule_AddFunctions(module, functions) : -1;
}
