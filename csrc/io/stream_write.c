/* Writing: straight to the socket unless it is held, else into the outbox, with flow control. */
#include "io/stream.h"
#include "loop/watch.h"

enum {
    MAX_VECTORS = 256,
    QUIET_LATE_WRITES = 5, /* asyncio warns of further writes to a lost connection */
};

PL_COLD int pl_stream_fail_write(pl_stream *stream)
{
    int status = pl_stream_fail(stream, "Fatal write error on socket transport");
    PyObject *waiter = Py_XNewRef(stream->empty_waiter), *error = Py_XNewRef(stream->error);
    if (status == 0 && waiter != NULL && error != NULL && error != Py_None) {
        status = pl_future_settle(stream->loop, waiter, error, true);
    }
    Py_XDECREF(waiter);
    Py_XDECREF(error);
    return status;
}

/* Returns how much the socket took, or raises. */
static ssize_t send_vectors(pl_stream *stream, struct iovec *vectors, int count)
{
    int fd = pl_stream_fd(stream);
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = (size_t)count};
    ssize_t sent = count == 1 ? send(fd, vectors->iov_base, vectors->iov_len, PL_SEND_FLAGS)
                              : sendmsg(fd, &message, PL_SEND_FLAGS);
    pl_loop_expect_io(stream->loop);
    if (sent < 0 && !pl_would_block()) {
        pl_raise_errno(errno);
        return -1;
    }
    return Py_MAX(sent, 0);
}

static int send_outbox(pl_stream *stream)
{
    struct iovec vectors[MAX_VECTORS];
    ssize_t sent =
        send_vectors(stream, vectors, pl_outbox_gather(&stream->outbox, vectors, MAX_VECTORS));
    pl_outbox_remove(&stream->outbox, (size_t)Py_MAX(sent, 0));
    return sent < 0 ? -1 : 0;
}

static int set_protocol_paused(pl_stream *stream, bool is_paused)
{
    pl_io_state *state = pl_io_state_of(stream->loop);
    PyObject *method = is_paused ? state->names.pause_writing : state->names.resume_writing;
    stream->is_protocol_paused = is_paused;
    if (pl_discard(pl_stream_call(stream, method, NULL)) == 0) {
        return 0;
    }
    return pl_stream_report(stream, is_paused ? "protocol.pause_writing() failed"
                                              : "protocol.resume_writing() failed");
}

int pl_stream_check_high_water(pl_stream *stream)
{
    bool is_over = (Py_ssize_t)stream->outbox.size > stream->high_water;
    return is_over && !stream->is_protocol_paused ? set_protocol_paused(stream, true) : 0;
}

static int shut_down(pl_stream *stream)
{
    pl_loop_expect_io(stream->loop);
    return shutdown(pl_stream_fd(stream), SHUT_WR) < 0 ? pl_discard(pl_raise_errno(errno)) : 0;
}

static int notify_drained(pl_stream *stream)
{
    PyObject *waiter = Py_XNewRef(stream->empty_waiter);
    int status = waiter == NULL ? 0 : pl_future_settle(stream->loop, waiter, Py_None, false);
    Py_XDECREF(waiter);
    return status < 0 ? -1 : pl_stream_call_on_drained(stream);
}

static int on_writable(pl_handle *handle, PyObject *self, PyObject *const *args, size_t count)
{
    pl_stream *stream = (pl_stream *)self;
    if (stream->lost_count > 0) {
        return 0;
    }
    if (stream->outbox.size > 0 && send_outbox(stream) < 0) {
        return pl_stream_fail_write(stream);
    }
    if (stream->is_protocol_paused && (Py_ssize_t)stream->outbox.size <= stream->low_water &&
        set_protocol_paused(stream, false) < 0) {
        return -1;
    }
    if (pl_stream_flush(stream) < 0 || (stream->outbox.size == 0 && notify_drained(stream) < 0) ||
        pl_stream_flush(stream) < 0) {
        return -1;
    }
    if (stream->outbox.size > 0 || stream->lost_count > 0) {
        return 0;
    }
    pl_watch_stop_own(stream->loop, stream->fd, PL_WRITE, self);
    if (stream->is_closing) {
        stream->lost_count = 1;
        return pl_stream_finish(stream, Py_None);
    }
    return stream->has_sent_eof ? shut_down(stream) : 0;
}

static PyObject *target_of_write(pl_handle *handle)
{
    return pl_method_or_self(handle->callback, pl_io_state_of(handle->loop)->names.write);
}

int pl_stream_wait_for_room(pl_stream *stream)
{
    static const pl_op op = {.queue = PL_QUEUE_IO, .run = on_writable, .target = target_of_write};
    if (stream->outbox.size == 0) {
        return 0;
    }
    return pl_watch_start_own(stream->loop, stream->fd, PL_WRITE, &op, (PyObject *)stream,
                              stream->context);
}

/* The outbox is empty, and nothing is held. */
static int send_now(pl_stream *stream, PyObject *owner, const char *data, size_t size)
{
    ssize_t sent = send_vectors(stream, &(struct iovec){(void *)data, size}, 1);
    /* Part of it may have left, so the stream cannot go on if the rest cannot be kept. */
    if (sent < 0 || pl_outbox_add(&stream->outbox, owner, data + sent, size - (size_t)sent) < 0) {
        return pl_stream_fail_write(stream);
    }
    return pl_stream_wait_for_room(stream);
}

/* Returns 1 if the data can be written, and 0 if it is to be dropped. */
static int check_writable(pl_stream *stream, const char *method, bool is_empty)
{
    if (stream->has_sent_eof) {
        PyErr_Format(PyExc_RuntimeError, "Cannot call %s() after write_eof()", method);
        return -1;
    }
    if (stream->empty_waiter != NULL) {
        PyErr_Format(PyExc_RuntimeError, "unable to %s; sendfile is in progress", method);
        return -1;
    }
    if (is_empty || stream->lost_count == 0) {
        return !is_empty;
    }
    if (stream->lost_count < QUIET_LATE_WRITES) {
        stream->lost_count++;
        return 0;
    }
    return pl_stream_log(stream, "socket.send() raised exception.", true);
}

static int write_bytes(pl_stream *stream, PyObject *owner, const char *data, size_t size)
{
    int status = check_writable(stream, "write", size == 0);
    if (status <= 0) {
        return status;
    }
    if (stream->outbox.size == 0 && pl_stream_hold(stream, data, size)) {
        return 0;
    }
    status = stream->outbox.size == 0 && stream->io->holder_count > 0 ? pl_io_flush(stream->io) : 0;
    if (status < 0 || stream->lost_count > 0) {
        return status;
    }
    status = stream->outbox.size > 0 ? pl_outbox_add(&stream->outbox, owner, data, size)
                                     : send_now(stream, owner, data, size);
    return status < 0 ? -1 : pl_stream_check_high_water(stream);
}

/* Returns new bytes or a contiguous memoryview, which nobody else can release or resize. */
static PyObject *pin(PyObject *data)
{
    return PyBytes_CheckExact(data) ? Py_NewRef(data)
                                    : PyMemoryView_GetContiguous(data, PyBUF_READ, 'C');
}

static struct iovec contents(PyObject *pinned)
{
    if (PyBytes_CheckExact(pinned)) {
        return (struct iovec){PyBytes_AS_STRING(pinned), (size_t)PyBytes_GET_SIZE(pinned)};
    }
    Py_buffer *view = PyMemoryView_GET_BUFFER(pinned);
    return (struct iovec){view->buf, (size_t)view->len};
}

int pl_stream_write(pl_stream *stream, PyObject *data)
{
    if (!PyBytes_Check(data) && !PyByteArray_Check(data) && !PyMemoryView_Check(data)) {
        PyErr_Format(PyExc_TypeError, "data argument must be " PL_WRITABLE_TYPES ", not '%s'",
                     Py_TYPE(data)->tp_name);
        return -1;
    }
    PyObject *pinned = pin(data);
    if (pinned == NULL) {
        return -1;
    }
    struct iovec all = contents(pinned);
    int status = write_bytes(stream, pinned, all.iov_base, all.iov_len);
    Py_DECREF(pinned);
    return status;
}

static int write_pinned(pl_stream *stream, PyObject *pieces, size_t size)
{
    char joined[4096];
    int status = check_writable(stream, "writelines", size == 0);
    if (status <= 0) {
        return status;
    }
    if (size <= sizeof joined) {
        char *end = joined;
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(pieces); i++) {
            struct iovec piece = contents(PyList_GET_ITEM(pieces, i));
            end = (char *)memcpy(end, piece.iov_base, piece.iov_len) + piece.iov_len;
        }
        return write_bytes(stream, NULL, joined, size);
    }
    if (pl_io_flush(stream->io) < 0 || stream->lost_count > 0) {
        return PyErr_Occurred() ? -1 : 0;
    }
    bool was_empty = stream->outbox.size == 0;
    for (Py_ssize_t i = 0; status >= 0 && i < PyList_GET_SIZE(pieces); i++) {
        PyObject *pinned = PyList_GET_ITEM(pieces, i);
        struct iovec piece = contents(pinned);
        status = pl_outbox_add(&stream->outbox, pinned, piece.iov_base, piece.iov_len);
    }
    if (status < 0 || (was_empty && send_outbox(stream) < 0)) {
        return pl_stream_fail_write(stream);
    }
    return was_empty && pl_stream_wait_for_room(stream) < 0 ? -1
                                                            : pl_stream_check_high_water(stream);
}

int pl_stream_write_all(pl_stream *stream, PyObject *iterable)
{
    PyObject *pieces = PySequence_List(iterable);
    if (pieces == NULL) {
        return -1;
    }
    PyObject_GC_UnTrack(pieces); /* so that no other code can find and change it */
    size_t size = 0;
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(pieces); i++) {
        PyObject *pinned = pin(PyList_GET_ITEM(pieces, i));
        size += pinned == NULL ? 0 : contents(pinned).iov_len;
        status = pinned == NULL ? -1 : PyList_SetItem(pieces, i, pinned);
    }
    status = status < 0 ? -1 : write_pinned(stream, pieces, size);
    Py_DECREF(pieces);
    return status;
}

int pl_stream_write_eof(pl_stream *stream)
{
    if (pl_io_flush(stream->io) < 0) {
        return -1;
    }
    if (stream->is_closing || stream->has_sent_eof) {
        return 0;
    }
    stream->has_sent_eof = true;
    return stream->outbox.size == 0 ? shut_down(stream) : 0;
}
