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
    X(_stream_reader_wr)                                                                           \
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
static Py_ssize_t limit_of(reader_state *state, PyObject *fields)
{
    PyObject *limit = pl_shortcut_get(fields, state->names._limit);
    Py_ssize_t size = limit == NULL ? UNUSUAL : as_size(limit);
    Py_XDECREF(limit);
    return size;
}

/* A new reference to the reader's bytearray, or NULL if it has anything else. Never raises. */
static PyObject *buffer_of(reader_state *state, PyObject *fields)
{
    PyObject *buffer = pl_shortcut_get(fields, state->names._buffer);
    if (buffer != NULL && !PyByteArray_CheckExact(buffer)) {
        Py_CLEAR(buffer);
    }
    return buffer;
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

static PyObject *take_from_buffer(reader_state *state, PyObject *fields, measure *size_of,
                                  PyObject *wanted)
{
    Py_ssize_t limit = size_of == until ? limit_of(state, fields) : PY_SSIZE_T_MAX;
    PyObject *buffer = buffer_of(state, fields), *data;
    if (buffer == NULL) {
        Py_RETURN_NONE;
    }
    Py_BEGIN_CRITICAL_SECTION(buffer);
    Py_ssize_t size = size_of(wanted, PyByteArray_AS_STRING(buffer), PyByteArray_GET_SIZE(buffer));
    bool overruns = size > 0 && size_of == until && size - PyBytes_GET_SIZE(wanted) > limit;
    data = size == UNUSUAL || overruns ? Py_NewRef(Py_None)
           : size == 0                 ? PyBytes_FromStringAndSize(NULL, 0)
                                       : take_bytes(buffer, size);
    Py_END_CRITICAL_SECTION();
    Py_DECREF(buffer);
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
    PyObject *reader = args[0], *fields = pl_shortcut_fields(reader);
    if (fields == NULL) {
        return NULL;
    }
    bool is_sound =
        args[2] == Py_True || (is_unpatched(state, first_method, last_method) &&
                               pl_shortcut_has(fields, state->names._exception, Py_None));
    PyObject *data =
        is_sound ? take_from_buffer(state, fields, size_of, args[1]) : Py_NewRef(Py_None);
    if (data != NULL && data != Py_None && PyBytes_GET_SIZE(data) > 0 &&
        !pl_shortcut_has(fields, state->names._paused, Py_False) &&
        pl_discard(PyObject_CallMethodNoArgs(reader, state->names._maybe_resume_transport)) < 0) {
        Py_CLEAR(data);
    }
    Py_DECREF(fields);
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

static bool must_simply_wait(reader_state *state, PyObject *fields)
{
    PyObject *buffer = buffer_of(state, fields);
    bool is_empty = buffer != NULL && PyByteArray_GET_SIZE(buffer) == 0;
    Py_XDECREF(buffer);
    return is_empty && pl_shortcut_has(fields, state->names._eof, Py_False) &&
           pl_shortcut_has(fields, state->names._paused, Py_False) &&
           pl_shortcut_has(fields, state->names._waiter, Py_None);
}

/* Returns the future for the next data, or None if anything but waiting is called for. */
static PyObject *start_waiting(PyObject *module, PyObject *reader)
{
    reader_state *state = state_of(module);
    PyObject *fields = pl_shortcut_fields(reader);
    if (fields == NULL) {
        return NULL;
    }
    PyObject *loop =
        must_simply_wait(state, fields) ? pl_shortcut_get(fields, state->names._loop) : NULL;
    PyObject *waiter =
        loop ? PyObject_CallMethodNoArgs(loop, state->names.create_future) : Py_NewRef(Py_None);
    if (loop != NULL && waiter != NULL &&
        PyDict_SetItem(fields, state->names._waiter, waiter) < 0) {
        Py_CLEAR(waiter);
    }
    Py_XDECREF(loop);
    Py_DECREF(fields);
    return waiter;
}

static int wake(reader_state *state, PyObject *fields)
{
    PyObject *waiter = pl_shortcut_get(fields, state->names._waiter);
    int status = 0;
    if (waiter != NULL && waiter != Py_None) {
        status = PyDict_SetItem(fields, state->names._waiter, Py_None) < 0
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
    PyObject *fields = pl_shortcut_fields(reader);
    if (fields == NULL) {
        return -1;
    }
    PyObject *buffer = buffer_of(state, fields);
    int status = 0;
    if (buffer != NULL && pl_shortcut_has(fields, state->names._eof, Py_False) &&
        (PyByteArray_GET_SIZE(buffer) + PyBytes_GET_SIZE(data) + 1) / 2 <=
            limit_of(state, fields)) {
        status = pl_discard(PySequence_InPlaceConcat(buffer, data)) < 0 || wake(state, fields) < 0
                     ? -1
                     : 1;
    }
    Py_XDECREF(buffer);
    Py_DECREF(fields);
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
    return pl_none_unless_failed(appended);
}

/* Whether calling `method` would only feed the reader that `reference` points to. Never raises. */
static bool only_feeds(reader_state *state, PyObject *method, PyObject *reference)
{
    if (!PyMethod_Check(method) || PyMethod_GET_FUNCTION(method) != state->data_received) {
        return false;
    }
    PyObject *current =
        pl_method_or_self(PyMethod_GET_SELF(method), state->names._stream_reader_wr);
    Py_DECREF(current);
    return current == reference;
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
    if (method == NULL || !only_feeds(state, method, shortcut)) {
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
