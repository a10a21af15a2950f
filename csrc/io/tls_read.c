/* The TLS shortcut's reading. */
#include "io/tls.h"

enum {
    SLICE_SIZE = 64 * 1024, /* fed at a time: a BIO never gives memory back */
    LONGEST_RECORD = 5 + PL_TLS_RECORD_SIZE + 2048, /* with its header and the cipher's overhead */
};

/* What the socket gave, while it is fed to the engine. */
typedef struct {
    PyObject *buffer; /* from pl_buffer_start(), or NULL once all of it is in the BIO */
    Py_ssize_t fed, size;
} input;

static int feed(pl_tls *self, input *in, Py_ssize_t limit)
{
    Py_ssize_t size = Py_MIN(in->size - in->fed, limit);
    int status = pl_tls_feed(self, in->buffer, in->fed, size) < 0 ? -1 : 0;
    in->fed += size;
    if (status < 0 || in->fed == in->size) {
        pl_buffer_cancel(self->stream->io, in->buffer);
        in->buffer = NULL;
    }
    return status;
}

static int feed_rest(pl_tls *self, input *in)
{
    return in->buffer == NULL ? 0 : feed(self, in, in->size);
}

/* Returns how much waits in the BIO, which is a whole record if the input has that much, or -1. */
static Py_ssize_t top_up(pl_tls *self, input *in)
{
    PyObject *name = self->state->names.pending;
    Py_ssize_t pending = pl_attribute_size(self->incoming, name);
    if (pending < 0 || pending >= LONGEST_RECORD || in->buffer == NULL) {
        return pending;
    }
    pending -= in->fed;
    return feed(self, in, SLICE_SIZE) < 0 ? -1 : pending + in->fed;
}

/* Returns all the plaintext there is. It stops when the BIO is empty, because finding that out by
 * provoking SSLWantReadError costs as much as decrypting a short record. */
static PyObject *decrypt(pl_tls *self, input *in, bool *is_at_end)
{
    pl_io *io = self->stream->io;
    Py_ssize_t size = 0, pending = top_up(self, in);
    /* Plaintext is shorter than its records unless they are compressed, but the engine may hold
     * the start of the first. */
    Py_ssize_t room = pending + in->size - in->fed + ((Py_ssize_t)2 * PL_TLS_RECORD_SIZE);
    PyObject *buffer = pending < 0 ? NULL : pl_buffer_start(io, room);
    if (buffer == NULL) {
        return NULL;
    }
    while (pending > 0) {
        if (size + PL_TLS_RECORD_SIZE > PyBytes_GET_SIZE(buffer) &&
            _PyBytes_Resize(&buffer, 2 * PyBytes_GET_SIZE(buffer)) < 0) {
            return NULL;
        }
        Py_ssize_t count = pl_tls_decrypt(self, buffer, size);
        *is_at_end = count == 0;
        if (count > 0) {
            size += count;
            pending = top_up(self, in);
        } else if (count < 0 && !pl_tls_clear_if_try_again(self)) {
            pending = -1;
        } else { /* the engine may have passed over records that hold no data */
            pending = *is_at_end || in->buffer == NULL ? 0 : feed_rest(self, in) < 0 ? -1 : 1;
        }
    }
    if (pending < 0 || feed_rest(self, in) < 0) {
        pl_buffer_cancel(io, buffer);
        return NULL;
    }
    return pl_buffer_finish(io, buffer, size);
}

static int deliver(pl_tls *self, PyObject *data)
{
    pl_loop *loop = self->stream->loop;
    PyObject *args[] = {PyObject_GetAttr(self->protocol, self->state->names._app_protocol), data};
    PyObject *method = pl_io_state_of(loop)->names.data_received;
    int status = args[0] == NULL ? -1 : pl_discard(pl_loop_call_method(loop, method, args, 2));
    Py_XDECREF(args[0]);
    return status;
}

/* Reading can make the engine want to answer, and can unblock what was waiting to be written. */
static int catch_up(pl_tls *self, bool has_unread)
{
    pl_tls_state *state = self->state;
    int must_write = PyObject_IsTrue(self->backlog);
    if (must_write == 0) {
        must_write = !pl_tls_lacks(self, state->names._app_writing_paused)
                         ? 1
                         : pl_attribute_is_true(self->outgoing, state->names.pending);
    }
    if (must_write < 0 ||
        (must_write > 0 && pl_tls_tell_protocol(self, state->names._do_write, NULL) < 0)) {
        return -1;
    }
    return !has_unread && pl_tls_lacks(self, state->names._ssl_reading_paused)
               ? 0
               : pl_tls_tell_protocol(self, state->names._control_ssl_reading, NULL);
}

static int read_all(pl_tls *self, input *in)
{
    pl_tls_state *state = self->state;
    bool is_at_end = false;
    PyObject *data = decrypt(self, in, &is_at_end);
    int status = data == NULL ? -1 : PyBytes_GET_SIZE(data) == 0 ? 0 : deliver(self, data);
    Py_XDECREF(data);
    if (status < 0 ||
        (is_at_end && (pl_tls_tell_protocol(self, state->names._call_eof_received, NULL) < 0 ||
                       pl_tls_tell_protocol(self, state->names._start_shutdown, NULL) < 0))) {
        return -1;
    }
    return catch_up(self, false);
}

/* What a BufferedProtocol has no room for stays in the BIO. */
static int read_into_protocol(pl_tls *self, input *in)
{
    pl_tls_state *state = self->state;
    bool failed = feed_rest(self, in) < 0 ||
                  pl_tls_tell_protocol(self, state->names._do_read__buffered, NULL) < 0;
    int has_unread = failed ? -1 : pl_attribute_is_true(self->incoming, state->names.pending);
    return has_unread < 0 ? -1 : catch_up(self, has_unread);
}

static bool is_buffered(pl_tls *self)
{
    return !pl_tls_lacks(self, self->state->names._app_protocol_is_buffer);
}

static int leave_to_protocol(pl_tls *self, input *in)
{
    PyObject *method = pl_io_state_of(self->stream->loop)->names.buffer_updated;
    PyObject *zero = feed_rest(self, in) < 0 ? NULL : PyLong_FromLong(0); /* it is in the BIO */
    int status = zero == NULL ? -1 : pl_tls_tell_protocol(self, method, zero);
    Py_XDECREF(zero);
    return status;
}

PL_HOT static int receive(pl_stream *stream, PyObject *shortcut, PyObject *buffer, Py_ssize_t size)
{
    pl_tls *self = (pl_tls *)shortcut;
    input in = {.buffer = buffer, .size = size};
    if (!pl_tls_is_established(self) ||
        !pl_tls_lacks(self, self->state->names._app_reading_paused)) {
        return leave_to_protocol(self, &in);
    }
    int status = is_buffered(self) ? read_into_protocol(self, &in) : read_all(self, &in);
    Py_XDECREF(in.buffer);
    return status < 0 ? pl_tls_fail(self) : 0;
}

static PyObject *target(PyObject *shortcut)
{
    pl_tls *self = (pl_tls *)shortcut;
    PyObject *protocol = pl_method_or_self(self->protocol, self->state->names._app_protocol);
    pl_io_state *state = pl_io_state_of(self->stream->loop);
    PyObject *method = pl_method_or_self(protocol, is_buffered(self) ? state->names.buffer_updated
                                                                     : state->names.data_received);
    Py_DECREF(protocol);
    return method;
}

const pl_receiver *pl_tls_receiver(pl_loop *loop, PyObject *shortcut)
{
    static const pl_receiver receiver = {receive, target};
    pl_tls_state *state = loop->state->parts[PL_PART_TLS];
    return Py_IS_TYPE(shortcut, state->type) ? &receiver : NULL;
}
