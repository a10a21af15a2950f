/* Reading: one recv() for each iteration in which the socket is readable. */
#include "io/stream.h"
#include "loop/watch.h"

#define READ_FAILED "Fatal read error on socket transport"

static int on_eof(pl_stream *stream)
{
    stream->has_read_eof = true;
    if (pl_stream_log(stream, "%r received EOF", false) < 0) {
        return -1;
    }
    PyObject *method = pl_io_state_of(stream->loop)->names.eof_received;
    int keep_open = pl_truth(pl_stream_call(stream, method, NULL));
    if (keep_open < 0) {
        return pl_stream_fail(stream, "Fatal error: protocol.eof_received() call failed.");
    }
    if (!keep_open) {
        return pl_stream_close(stream);
    }
    pl_watch_stop_own(stream->loop, stream->fd, PL_READ, (PyObject *)stream);
    return 0;
}

/* For a recv() that gave no data. */
PL_NOINLINE static int on_nothing(pl_stream *stream, ssize_t size, int error)
{
    errno = error;
    if (size == 0) {
        return on_eof(stream);
    }
    if (pl_would_block()) {
        return 0;
    }
    pl_raise_errno(error);
    return pl_stream_fail(stream, READ_FAILED);
}

static int read_into_protocol(pl_stream *stream)
{
    pl_io_state *state = pl_io_state_of(stream->loop);
    PyObject *hint = PyLong_FromLong(-1);
    PyObject *buffer = hint == NULL ? NULL : pl_stream_call(stream, state->names.get_buffer, hint);
    Py_XDECREF(hint);
    Py_ssize_t length = buffer == NULL ? -1 : PyObject_Size(buffer);
    if (length == 0) {
        PyErr_SetString(PyExc_RuntimeError, "get_buffer() returned an empty buffer");
    }
    Py_buffer view;
    bool is_usable = length > 0 && PyArg_Parse(buffer, "w*:get_buffer", &view);
    Py_XDECREF(buffer);
    if (!is_usable) {
        return pl_stream_fail(
            stream, length > 0 ? READ_FAILED : "Fatal error: protocol.get_buffer() call failed.");
    }
    ssize_t size = recv(pl_stream_fd(stream), view.buf, (size_t)view.len, MSG_DONTWAIT);
    int error = errno;
    PyBuffer_Release(&view);
    if (size <= 0) {
        return on_nothing(stream, size, error);
    }
    PyObject *count = PyLong_FromSsize_t(size);
    int status =
        count ? pl_discard(pl_stream_call(stream, state->names.buffer_updated, count)) : -1;
    Py_XDECREF(count);
    return status == 0
               ? 0
               : pl_stream_fail(stream, "Fatal error: protocol.buffer_updated() call failed.");
}

static int deliver(pl_stream *stream, PyObject *buffer, Py_ssize_t size)
{
    if (stream->receiver == NULL || stream->shortcut == NULL) {
        PyObject *method = pl_io_state_of(stream->loop)->names.data_received;
        PyObject *data = pl_buffer_finish(stream->io, buffer, size);
        int status = data == NULL ? -1 : pl_discard(pl_stream_call(stream, method, data));
        Py_XDECREF(data);
        return status;
    }
    PyObject *shortcut = Py_NewRef(stream->shortcut);
    int status = stream->receiver->receive(stream, shortcut, buffer, size);
    Py_DECREF(shortcut);
    return status;
}

PL_HOT static int on_readable(pl_handle *handle, PyObject *self, PyObject *const *args,
                              size_t count)
{
    pl_stream *stream = (pl_stream *)self;
    if (stream->lost_count > 0) {
        return 0;
    }
    if (stream->is_buffered && stream->receiver == NULL) {
        return read_into_protocol(stream);
    }
    Py_ssize_t limit = Py_MAX(stream->max_size, 1);
    PyObject *buffer = pl_buffer_start(stream->io, limit);
    if (buffer == NULL) {
        return pl_stream_fail(stream, READ_FAILED);
    }
    ssize_t size = recv(pl_stream_fd(stream), PyBytes_AS_STRING(buffer), limit, MSG_DONTWAIT);
    if (size <= 0) {
        pl_buffer_cancel(stream->io, buffer);
        return on_nothing(stream, size, errno);
    }
    if (deliver(stream, buffer, size) == 0) {
        return 0;
    }
    return pl_stream_fail(stream, stream->is_buffered
                                      ? "Fatal error: protocol.buffer_updated() call failed."
                                      : "Fatal error: protocol.data_received() call failed.");
}

static PyObject *target_of_read(pl_handle *handle)
{
    pl_stream *stream = (pl_stream *)handle->callback;
    pl_io_state *state = pl_io_state_of(stream->loop);
    if (stream->shortcut != NULL && stream->receiver != NULL && stream->receiver->target != NULL) {
        return stream->receiver->target(stream->shortcut);
    }
    return pl_method_or_self(stream->protocol ? stream->protocol : (PyObject *)stream,
                             stream->is_buffered ? state->names.buffer_updated
                                                 : state->names.data_received);
}

/* Reads run in the connection's own context, never in that of whoever resumed them. */
int pl_stream_start_reading(pl_stream *stream)
{
    static const pl_op op = {.queue = PL_QUEUE_IO, .run = on_readable, .target = target_of_read};
    if (stream->is_closing || stream->is_paused) {
        return 0;
    }
    return pl_watch_start_own(stream->loop, stream->fd, PL_READ, &op, (PyObject *)stream,
                              stream->context);
}
