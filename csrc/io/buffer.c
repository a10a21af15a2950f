#include "io/buffer.h"

/* From this size on, cutting the buffer to fit and allocating another costs less than a copy. */
enum { HAND_OVER_SIZE = 24 * 1024 };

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
