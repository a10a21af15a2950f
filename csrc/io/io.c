#include "io/io.h"

/* From this size on, cutting the buffer to fit and allocating another costs less than a copy. */
enum { HAND_OVER_SIZE = 24 * 1024 };

pl_io *pl_io_of(pl_loop *loop)
{
    if (pl_loop_check_open(loop) < 0) {
        return NULL;
    }
    if (loop->parts[PL_PART_IO] == NULL) {
        pl_io *io = (pl_io *)PyType_GenericAlloc(pl_io_state_of(loop)->io_type, 0);
        if (io == NULL) {
            return NULL;
        }
        const char *setting = getenv("PYLOOP_MERGE_WRITES");
        io->merges_writes = setting == NULL || strcmp(setting, "0") != 0;
        loop->parts[PL_PART_IO] = (PyObject *)io;
        /* glibc maps each block above a threshold afresh, page faults and all, until a larger
         * block has been freed. Free one, so that read buffers come from the heap. */
        PyMem_RawFree(PyMem_RawMalloc((size_t)8 * PL_READ_SIZE));
    }
    return (pl_io *)loop->parts[PL_PART_IO];
}

PyObject *pl_buffer_start(pl_io *io, Py_ssize_t size)
{
    PyObject *buffer = io->buffer;
    if (buffer == NULL || PyBytes_GET_SIZE(buffer) < size) {
        return PyBytes_FromStringAndSize(NULL, Py_MAX(size, PL_READ_SIZE));
    }
    io->buffer = NULL;
    return buffer;
}

void pl_buffer_cancel(pl_io *io, PyObject *buffer)
{
    if (io->buffer == NULL && PyBytes_GET_SIZE(buffer) <= (Py_ssize_t)2 * PL_READ_SIZE) {
        io->buffer = buffer;
    } else {
        int error = errno;
        Py_DECREF(buffer);
        errno = error;
    }
}

PyObject *pl_buffer_finish(pl_io *io, PyObject *buffer, Py_ssize_t size)
{
    if (size >= HAND_OVER_SIZE) {
        _PyBytes_Resize(&buffer, size);
        return buffer;
    }
    PyObject *data = PyBytes_FromStringAndSize(PyBytes_AS_STRING(buffer), size);
    pl_buffer_cancel(io, buffer);
    return data;
}

static int take_int(PyObject *number)
{
    if (number == NULL) {
        PyErr_Clear();
        return -1;
    }
    int value = (int)PyLong_AsLong(number);
    Py_DECREF(number);
    return value;
}

int pl_socket_fd(pl_io_state *state, PyObject *socket)
{
    return take_int(PyObject_Vectorcall(state->socket_fileno, &socket, 1, NULL));
}

int pl_socket_family(pl_io_state *state, PyObject *socket)
{
    /* socket.socket's own property makes an enum of it, which takes longer than a system call. */
    return take_int(
        Py_TYPE(state->socket_family)->tp_descr_get(state->socket_family, socket, NULL));
}

pl_loop *pl_loop_argument(PyObject *module, PyObject *const *args, Py_ssize_t count,
                          Py_ssize_t expected)
{
    if (count != expected) {
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, count);
        return NULL;
    }
    return pl_loop_cast(PyModule_GetState(module), args[0]);
}

static PyObject *io_close(pl_io *io, PyObject *unused)
{
    Py_CLEAR(io->buffer);
    Py_RETURN_NONE;
}

static void io_dealloc(pl_io *io)
{
    Py_XDECREF(io->buffer);
    pl_hold_release(io->hold);
    pl_object_free(io);
}

static PyType_Spec spec = {
    .name = "pyloop._core._LoopIO",
    .basicsize = sizeof(pl_io),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots =
        (PyType_Slot[]){{Py_tp_dealloc, io_dealloc},
                        {Py_tp_methods,
                         (PyMethodDef[]){{"close", PL_METHOD(io_close), METH_NOARGS, NULL}, {0}}},
                        {0}},
};

int pl_io_exec(PyObject *module)
{
    pl_io_state *state = pl_state_create(module, PL_PART_IO, sizeof *state);
    PyObject *base = state == NULL ? NULL : pl_import("_socket", "socket");
    bool done = base != NULL && pl_intern(&state->names, PL_IO_NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(state->socket_fileno, PyObject_GetAttrString(base, "fileno")) &&
                PL_SET(state->socket_family, PyObject_GetAttr(base, state->names.family)) &&
                PL_SET(state->socket_type, pl_import("socket", "socket")) &&
                PL_SET(state->transport_type, pl_import("asyncio", "Transport")) &&
                PL_SET(state->get_extra_info,
                       PyObject_GetAttr(state->transport_type, state->names.get_extra_info)) &&
                PL_SET(state->buffered_protocol_type, pl_import("asyncio", "BufferedProtocol")) &&
                PL_SET(state->stream_protocol_type, pl_import("asyncio", "StreamReaderProtocol")) &&
                PL_SET(state->tls_protocol_type, pl_import("asyncio.sslproto", "SSLProtocol")) &&
                PL_SET(state->io_type, pl_type_add(module, &spec, NULL)) &&
                pl_stream_exec(module, state) == 0 && pl_accept_exec(module) == 0 &&
                pl_sockets_exec(module, state) == 0 && pl_tls_exec(module) == 0 &&
                pl_reader_exec(module) == 0 && pl_datagram_exec(module) == 0 &&
                pl_pipe_exec(module) == 0;
    Py_XDECREF(base);
    return done ? 0 : -1;
}
