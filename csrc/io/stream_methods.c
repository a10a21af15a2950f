/* SocketTransport as Python sees it, with the private names that asyncio's sendfile and TLS use. */
#include "io/stream.h"
#include "loop/watch.h"

#define ENTER(stream) PL_LOCK((stream)->loop)

PL_HOT static PyObject *stream_write(pl_stream *stream, PyObject *const *args, Py_ssize_t count,
                                     PyObject *keywords)
{
    static const pl_signature signature = {"write", 1, 1, false, {"data"}};
    PyObject *data = pl_parse_one(&signature, args, count, keywords);
    ENTER(stream);
    return data == NULL ? NULL : pl_none_unless_failed(pl_stream_write(stream, data));
}

static PyObject *writelines(pl_stream *stream, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords)
{
    static const pl_signature signature = {"writelines", 1, 1, false, {"list_of_data"}};
    PyObject *pieces = pl_parse_one(&signature, args, count, keywords);
    ENTER(stream);
    return pieces == NULL ? NULL : pl_none_unless_failed(pl_stream_write_all(stream, pieces));
}

static PyObject *set_protocol(pl_stream *stream, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords)
{
    static const pl_signature signature = {"set_protocol", 1, 1, false, {"protocol"}};
    PyObject *protocol = pl_parse_one(&signature, args, count, keywords);
    ENTER(stream);
    return protocol ? pl_none_unless_failed(pl_stream_set_protocol(stream, protocol)) : NULL;
}

static PyObject *write_eof(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    return pl_none_unless_failed(pl_stream_write_eof(stream));
}

static PyObject *can_write_eof(pl_stream *stream, PyObject *unused)
{
    Py_RETURN_TRUE;
}

static PyObject *stream_close(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    return pl_none_unless_failed(pl_stream_close(stream));
}

static PyObject *force_close(pl_stream *stream, PyObject *error)
{
    ENTER(stream);
    return pl_none_unless_failed(pl_stream_abort(stream, error ? error : Py_None));
}

static PyObject *call_connection_lost(pl_stream *stream, PyObject *error)
{
    ENTER(stream);
    bool failed = pl_io_flush(stream->io) < 0 || pl_stream_finish(stream, error) < 0;
    return pl_none_unless_failed(failed ? -1 : 0);
}

static PyObject *is_closing(pl_stream *stream, void *unused)
{
    ENTER(stream);
    return PyBool_FromLong(stream->is_closing);
}

static PyObject *is_reading(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    return PyBool_FromLong(!stream->is_closing && !stream->is_paused);
}

static PyObject *pause_reading(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    if (stream->is_closing || stream->is_paused) {
        Py_RETURN_NONE;
    }
    stream->is_paused = true;
    pl_watch_stop_own(stream->loop, stream->fd, PL_READ, (PyObject *)stream);
    return pl_none_unless_failed(pl_stream_log(stream, "%r pauses reading", false));
}

static PyObject *resume_reading(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    if (stream->is_closing || !stream->is_paused) {
        Py_RETURN_NONE;
    }
    stream->is_paused = false;
    return pl_stream_start_reading(stream) < 0
               ? NULL
               : pl_none_unless_failed(pl_stream_log(stream, "%r resumes reading", false));
}

static int assign_protocol(pl_stream *stream, PyObject *protocol, void *unused)
{
    ENTER(stream);
    return pl_stream_set_protocol(stream, protocol != NULL ? protocol : Py_None);
}

static PyObject *get_protocol(pl_stream *stream, void *unused)
{
    ENTER(stream);
    return pl_or_none(stream->protocol);
}

/* Calls what a test put in place of asyncio's get_extra_info(), bound as if we inherited it. */
static PyObject *call_patched(pl_stream *stream, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords)
{
    PyObject *parent =
        PyObject_CallFunctionObjArgs((PyObject *)&PySuper_Type, Py_TYPE(stream), stream, NULL);
    PyObject *name = pl_io_state_of(stream->loop)->names.get_extra_info;
    PyObject *result = parent ? pl_call_attribute(parent, name, args, count, keywords) : NULL;
    Py_XDECREF(parent);
    return result;
}

static PyObject *get_extra_info(pl_stream *stream, PyObject *const *args, Py_ssize_t count,
                                PyObject *keywords)
{
    static const pl_signature signature = {"get_extra_info", 2, 1, false, {"name", "default"}};
    pl_io_state *state = pl_io_state_of(stream->loop);
    int is_original =
        pl_attribute_is(state->transport_type, state->names.get_extra_info, state->get_extra_info);
    if (is_original <= 0) {
        return is_original < 0 ? NULL : call_patched(stream, args, count, keywords);
    }
    ENTER(stream);
    PyObject *values[2], *value = NULL;
    if (pl_parse(&signature, args, count, keywords, values) < 0) {
        return NULL;
    }
    return pl_stream_info(stream, values[0], &value) == 0 ? pl_or_none(values[1]) : value;
}

static PyObject *get_write_buffer_size(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    return pl_stream_flush(stream) < 0 ? NULL : PyLong_FromSize_t(stream->outbox.size);
}

static PyObject *get_write_buffer_limits(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    return Py_BuildValue("nn", stream->low_water, stream->high_water);
}

/* Any real number will do, and one too large to reach is as good as the largest. */
static int parse_limit(PyObject *value, double *limit)
{
    if (value == NULL || value == Py_None) {
        return 0;
    }
    *limit = PyFloat_AsDouble(value);
    return *limit == -1 && PyErr_Occurred() ? -1 : 1;
}

static Py_ssize_t clamp_limit(double limit)
{
    return limit >= (double)PY_SSIZE_T_MAX ? PY_SSIZE_T_MAX : (Py_ssize_t)limit;
}

static PyObject *set_write_buffer_limits(pl_stream *stream, PyObject *const *args, Py_ssize_t count,
                                         PyObject *keywords)
{
    static const pl_signature signature = {"set_write_buffer_limits", 2, 0, false, {"high", "low"}};
    ENTER(stream);
    PyObject *values[2];
    double high = PL_DEFAULT_HIGH_WATER, low = 0;
    int has_high =
        pl_parse(&signature, args, count, keywords, values) ? -1 : parse_limit(values[0], &high);
    int has_low = has_high < 0 ? -1 : parse_limit(values[1], &low);
    if (has_low < 0 || pl_stream_flush(stream) < 0) {
        return NULL;
    }
    high = has_low && !has_high ? 4 * low : high;
    low = has_low ? low : floor(high / 4);
    if (!(high >= low && low >= 0)) {
        char message[128];
        PyOS_snprintf(message, sizeof message, "high (%.15g) must be >= low (%.15g) must be >= 0",
                      high, low);
        PyErr_SetString(PyExc_ValueError, message);
        return NULL;
    }
    stream->high_water = clamp_limit(high);
    stream->low_water = clamp_limit(low);
    return pl_none_unless_failed(pl_stream_check_high_water(stream));
}

static PyObject *make_empty_waiter(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    PyObject *waiter = pl_io_flush(stream->io) < 0 ? NULL : pl_loop_create_future(stream->loop);
    if (waiter != NULL && stream->empty_waiter != NULL) {
        PyErr_SetString(PyExc_RuntimeError, "Empty waiter is already set");
        Py_CLEAR(waiter);
    }
    if (waiter != NULL) {
        stream->empty_waiter = Py_NewRef(waiter);
        if (stream->outbox.size == 0 &&
            pl_future_settle(stream->loop, waiter, Py_None, false) < 0) {
            Py_CLEAR(waiter);
        }
    }
    return waiter;
}

static PyObject *reset_empty_waiter(pl_stream *stream, PyObject *unused)
{
    ENTER(stream);
    Py_CLEAR(stream->empty_waiter);
    Py_RETURN_NONE;
}

static PyObject *set_referenced(pl_stream *stream, PyObject *value)
{
    ENTER(stream);
    pl_stream_set_referenced(stream, value == Py_True);
    Py_RETURN_NONE;
}

static PyObject *get_socket(pl_stream *stream, void *unused)
{
    ENTER(stream);
    if (pl_io_flush(stream->io) < 0) {
        return NULL;
    }
    return stream->is_open ? pl_stream_socket(stream) : Py_NewRef(Py_None);
}

static PyObject *get_extra(pl_stream *stream, void *unused)
{
    ENTER(stream);
    pl_io_state *state = pl_io_state_of(stream->loop);
    PyObject *names[] = {state->names.socket, state->names.sockname, state->names.peername};
    for (int i = 0; i < 3; i++) {
        PyObject *value = NULL;
        if (pl_stream_info(stream, names[i], &value) < 0) {
            return NULL;
        }
        Py_XDECREF(value);
    }
    return pl_or_none(stream->extra);
}

static PyObject *get_field(pl_stream *stream, void *offset)
{
    ENTER(stream);
    return pl_field_get(stream, offset);
}

static int set_on_drained(pl_stream *stream, PyObject *hook, void *unused)
{
    ENTER(stream);
    Py_XSETREF(stream->on_drained, Py_XNewRef(hook));
    return 0;
}

#define WITH(name, function, parameters)                                                           \
    {name, PL_METHOD(function), PL_FASTCALL_KEYWORDS, name "($self, /, " parameters ")\n--\n\n"}
#define PLAIN(name, function) {name, PL_METHOD(function), METH_NOARGS, name "($self, /)\n--\n\n"}

PyMethodDef pl_stream_methods[] = {
    WITH("write", stream_write, "data"),
    WITH("writelines", writelines, "list_of_data"),
    WITH("set_protocol", set_protocol, "protocol"),
    WITH("get_extra_info", get_extra_info, "name, default=None"),
    WITH("set_write_buffer_limits", set_write_buffer_limits, "high=None, low=None"),
    PLAIN("write_eof", write_eof),
    PLAIN("can_write_eof", can_write_eof),
    PLAIN("close", stream_close),
    PLAIN("abort", force_close),
    PLAIN("is_closing", is_closing),
    PLAIN("is_reading", is_reading),
    PLAIN("pause_reading", pause_reading),
    PLAIN("resume_reading", resume_reading),
    PLAIN("get_protocol", get_protocol),
    PLAIN("get_write_buffer_size", get_write_buffer_size),
    PLAIN("get_write_buffer_limits", get_write_buffer_limits),
    PLAIN("_make_empty_waiter", make_empty_waiter),
    PLAIN("_reset_empty_waiter", reset_empty_waiter),
    {"_force_close", PL_METHOD(force_close), METH_O, NULL},
    {"_call_connection_lost", PL_METHOD(call_connection_lost), METH_O, NULL},
    {"_set_referenced", PL_METHOD(set_referenced), METH_O, NULL},
    {0},
};

PyGetSetDef pl_stream_attributes[] = {
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
    {"_sock", (getter)get_socket, NULL, NULL, NULL},
    {"_extra", (getter)get_extra, NULL, NULL, NULL},
    {"_closing", (getter)is_closing, NULL, NULL, NULL},
    {"_protocol", (getter)get_protocol, (setter)assign_protocol, NULL, NULL},
    {"_loop", (getter)get_field, NULL, NULL, PL_FIELD(pl_stream, loop)},
    {"_server", (getter)get_field, NULL, NULL, PL_FIELD(pl_stream, server)},
    {"_context", (getter)get_field, NULL, NULL, PL_FIELD(pl_stream, context)},
    {"_error", (getter)get_field, NULL, NULL, PL_FIELD(pl_stream, error)},
    {"_empty_waiter", (getter)get_field, NULL, NULL, PL_FIELD(pl_stream, empty_waiter)},
    {"_on_drained", (getter)get_field, (setter)set_on_drained, NULL,
     PL_FIELD(pl_stream, on_drained)},
    {0},
};
