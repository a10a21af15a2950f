/* Writing: straight to the socket, else into the outbox, with flow control. A stream whose recent
 * callbacks each wrote repeatedly has its writes held and merged. */
#include "io/hold.h"
#include "io/stream.h"
#include "loop/watch.h"

#define WRITE_FAILED "Fatal write error on socket transport"

enum {
    MAX_VECTORS = 256,
    QUIET_LATE_WRITES = 5, /* asyncio warns of further writes to a lost connection */
    CHATTY_STREAK = 2,     /* callbacks in a row that wrote repeatedly, before holding begins */
    CHATTY_WRITES = 8,     /* or writes in this one */
    MAX_HELD_WRITE = 16 * 1024,
    SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL,
};

/* Returns how much the socket took, or raises. */
static ssize_t send_vectors(pl_stream *stream, struct iovec *vectors, int count)
{
    int fd = pl_stream_fd(stream);
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = (size_t)count};
    ssize_t sent = count == 1 ? send(fd, vectors->iov_base, vectors->iov_len, SEND_FLAGS)
                              : sendmsg(fd, &message, SEND_FLAGS);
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
        return pl_stream_fail(stream, WRITE_FAILED);
    }
    if (stream->is_protocol_paused && (Py_ssize_t)stream->outbox.size <= stream->low_water &&
        set_protocol_paused(stream, false) < 0) {
        return -1;
    }
    if (pl_io_flush(stream->io) < 0 || (stream->outbox.size == 0 && notify_drained(stream) < 0) ||
        pl_io_flush(stream->io) < 0) {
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

static int wait_for_room(pl_stream *stream)
{
    static const pl_op op = {.queue = PL_QUEUE_IO, .run = on_writable, .target = target_of_write};
    if (stream->outbox.size == 0) {
        return 0;
    }
    return pl_watch_start_own(stream->loop, stream->fd, PL_WRITE, &op, (PyObject *)stream,
                              stream->context);
}

/* Sends what is held for this stream and then `data`, and keeps the rest. The outbox is empty. */
static int send_now(pl_stream *stream, PyObject *owner, const char *data, size_t size)
{
    pl_io *io = stream->io;
    pl_held held = {0};
    if (io->holder == stream) {
        held = pl_hold_take(io->hold);
        io->holder = NULL;
        Py_DECREF(stream); /* the caller has a reference too */
    }
    struct iovec vectors[] = {{(void *)held.data, held.size}, {(void *)data, size}};
    int count = (held.size > 0) + (size > 0);
    ssize_t sent = held.error != 0 ? pl_discard(pl_raise_errno(held.error))
                   : count == 0    ? 0
                                   : send_vectors(stream, vectors + (held.size == 0), count);
    if (sent == (ssize_t)(held.size + size)) {
        return 0;
    }
    size_t of_held = Py_MIN((size_t)sent, held.size), of_data = (size_t)sent - of_held;
    /* Part of it may have left, so the stream cannot go on if the rest cannot be kept. */
    if (sent < 0 ||
        (of_held < held.size &&
         pl_outbox_add(&stream->outbox, NULL, held.data + of_held, held.size - of_held) < 0) ||
        (of_data < size &&
         pl_outbox_add(&stream->outbox, owner, data + of_data, size - of_data) < 0)) {
        return pl_stream_fail(stream, WRITE_FAILED);
    }
    return wait_for_room(stream);
}

int pl_io_flush(pl_io *io)
{
    if (io->holder == NULL) {
        return 0;
    }
    pl_stream *stream = (pl_stream *)Py_NewRef(io->holder);
    int status = send_now(stream, NULL, NULL, 0);
    Py_DECREF(stream);
    return status;
}

static void flush_after_callback(pl_loop *loop)
{
    pl_io *io = (pl_io *)loop->parts[PL_PART_IO];
    PyObject *pending = PyErr_GetRaisedException();
    if (io != NULL && pl_io_flush(io) < 0) {
        PyErr_WriteUnraisable((PyObject *)loop);
    }
    PyErr_SetRaisedException(pending);
}

static bool is_chatty(pl_stream *stream)
{
    uint64_t callback = stream->loop->callbacks;
    if (stream->last_writer != callback) {
        stream->last_writer = callback;
        stream->chatty_streak =
            stream->recent_writes < 2 ? 0 : Py_MIN(stream->chatty_streak + 1, CHATTY_STREAK);
        stream->recent_writes = 0;
    }
    stream->recent_writes += stream->recent_writes <= CHATTY_WRITES;
    return stream->chatty_streak == CHATTY_STREAK || stream->recent_writes > CHATTY_WRITES;
}

static pl_hold *hold_of(pl_io *io)
{
    if (io->hold == NULL) {
        io->hold = pl_hold_new();
    }
    return io->hold;
}

/* No more is held than the high-water mark, so asyncio would not have paused the protocol either.
 */
static bool hold(pl_stream *stream, const char *data, size_t size)
{
    pl_io *io = stream->io;
    pl_loop *loop = stream->loop;
    if (!is_chatty(stream) || size > MAX_HELD_WRITE || !io->merges_writes ||
        loop->current == NULL || loop != pl_loop_find_running() || stream->is_closing ||
        (io->holder != NULL && io->holder != stream) || hold_of(io) == NULL ||
        !pl_hold_append(io->hold, io->holder ? stream->fd : pl_stream_fd(stream), data, size,
                        (size_t)stream->high_water)) {
        return false;
    }
    if (io->holder == NULL) {
        io->holder = (pl_stream *)Py_NewRef(stream);
        loop->after_callback = flush_after_callback;
    }
    return true;
}

/* Returns 1 if the data can be written, and 0 if it is to be dropped. */
static int check_writable(pl_stream *stream, const char *method, bool is_empty)
{
    /* Writes leave in the order they were made, even to different streams. */
    if (stream->io->holder != stream && pl_io_flush(stream->io) < 0) {
        return -1;
    }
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
    if (stream->outbox.size > 0) {
        status = pl_outbox_add(&stream->outbox, owner, data, size);
    } else {
        status = hold(stream, data, size) ? 0 : send_now(stream, owner, data, size);
    }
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
        return pl_stream_fail(stream, WRITE_FAILED);
    }
    return was_empty && wait_for_room(stream) < 0 ? -1 : pl_stream_check_high_water(stream);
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
