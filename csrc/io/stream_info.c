/* A stream's socket object and extra information, made when first asked for: most accepted
 * connections never need them. */
#include "io/stream.h"

PyObject *pl_stream_socket(pl_stream *stream)
{
    pl_io_state *state = pl_io_state_of(stream->loop);
    if (stream->socket != NULL) {
        return Py_NewRef(stream->socket);
    }
    /* Python code may run before we learn that the object has taken the descriptor, so it is made
     * empty and then initialised in C. After the end, it is a closed one of the same kind. */
    PyTypeObject *type = (PyTypeObject *)state->socket_type;
    PyObject *args = Py_BuildValue("iiii", stream->family, SOCK_STREAM | SOCK_NONBLOCK,
                                   stream->proto, stream->fd);
    PyObject *socket = args == NULL ? NULL : type->tp_new(type, args, NULL);
    PyObject *zero = socket == NULL ? NULL : PyLong_FromLong(0);
    bool done = zero != NULL && PyObject_SetAttr(socket, state->names._io_refs, zero) == 0 &&
                PyObject_SetAttr(socket, state->names._closed, Py_False) == 0;
    if (done && !stream->is_open) {
        Py_SETREF(args, PyTuple_GetSlice(args, 0, 3));
        done = args != NULL && type->tp_base->tp_init(socket, args, NULL) == 0 &&
               pl_discard(PyObject_CallMethodNoArgs(socket, state->names.close)) == 0;
    } else if (done && stream->socket == NULL) {
        done = type->tp_base->tp_init(socket, args, NULL) == 0;
    }
    if (done && stream->socket == NULL) {
        stream->socket = Py_NewRef(socket);
    }
    Py_XDECREF(zero);
    Py_XDECREF(socket);
    Py_XDECREF(args);
    return done ? Py_NewRef(stream->socket) : NULL;
}

static int remember(pl_stream *stream, PyObject *name, PyObject *value)
{
    PyObject *extra = stream->extra != NULL ? Py_NewRef(stream->extra) : PyDict_New();
    if (extra == NULL) {
        return -1;
    }
    Py_XSETREF(stream->extra, extra);
    return PyDict_SetDefault(extra, name, value) == NULL ? -1 : 0;
}

static int note_through_socket(pl_stream *stream, PyObject *name, PyObject *method)
{
    PyObject *socket = pl_stream_socket(stream);
    PyObject *value = socket == NULL ? NULL : PyObject_CallMethodNoArgs(socket, method);
    if (socket != NULL && value == NULL && PyErr_ExceptionMatches(PyExc_OSError)) {
        PyErr_Clear();
        value = Py_NewRef(Py_None);
    }
    int status = value == NULL ? -1 : remember(stream, name, value);
    Py_XDECREF(value);
    Py_XDECREF(socket);
    return status;
}

int pl_stream_note_addresses(pl_stream *stream)
{
    pl_io_state *state = pl_io_state_of(stream->loop);
    if (!pl_family_is_ip(stream->family)) {
        return note_through_socket(stream, state->names.sockname, state->names.getsockname) < 0
                   ? -1
                   : note_through_socket(stream, state->names.peername, state->names.getpeername);
    }
    /* A failure leaves no address, which reads as None. */
    if (stream->local.any.sa_family == AF_UNSPEC) {
        getsockname(stream->fd, &stream->local.any, &(socklen_t){sizeof stream->local});
    }
    if (stream->peer.any.sa_family == AF_UNSPEC) {
        getpeername(stream->fd, &stream->peer.any, &(socklen_t){sizeof stream->peer});
    }
    return 0;
}

static bool is_named(PyObject *name, PyObject *known)
{
    return name == known || (PyUnicode_Check(name) && PyUnicode_Compare(name, known) == 0);
}

int pl_stream_info(pl_stream *stream, PyObject *name, PyObject **value)
{
    pl_io_state *state = pl_io_state_of(stream->loop);
    int found = stream->extra == NULL ? 0 : PyDict_GetItemRef(stream->extra, name, value);
    if (found != 0) {
        return found;
    }
    if (is_named(name, state->names.socket)) {
        PyObject *socket = pl_stream_socket(stream);
        *value = socket == NULL ? NULL
                                : PyObject_CallMethodOneArg((PyObject *)stream->loop,
                                                            state->names._wrap_socket, socket);
        stream->has_socket_wrapper |= *value != NULL;
        Py_XDECREF(socket);
    } else if (is_named(name, state->names.sockname)) {
        *value = pl_address_to_object(&stream->local);
    } else if (is_named(name, state->names.peername)) {
        *value = pl_address_to_object(&stream->peer);
    } else {
        return 0;
    }
    if (*value != NULL && remember(stream, name, *value) < 0) {
        Py_CLEAR(*value);
    }
    return *value == NULL ? -1 : 1;
}
