/* A stream's life, from connection_made() to connection_lost(). */
#include "io/stream.h"
#include "io/shortcut.h"
#include "loop/schedule.h"
#include "loop/watch.h"

#include <netinet/tcp.h>

int pl_stream_fd(pl_stream *stream)
{
    if (!stream->is_open) {
        return -1;
    }
    return stream->socket ? pl_socket_fd(pl_io_state_of(stream->loop), stream->socket) : stream->fd;
}

PyObject *pl_stream_call(pl_stream *stream, PyObject *method, PyObject *argument)
{
    PyObject *args[] = {pl_or_none(stream->protocol), argument};
    PyObject *result = pl_loop_call_method(stream->loop, method, args, argument ? 2 : 1);
    Py_DECREF(args[0]);
    return result;
}

static int tell_loop(pl_stream *stream, PyObject *method, const char *message, PyObject *detail)
{
    PyObject *args[] = {(PyObject *)stream->loop, (PyObject *)stream, PyUnicode_FromString(message),
                        detail};
    int status = args[2] ? pl_discard(pl_loop_call_method(stream->loop, method, args, 4)) : -1;
    Py_XDECREF(args[2]);
    return status;
}

PL_NOINLINE int pl_stream_log(pl_stream *stream, const char *message, bool is_warning)
{
    if (!is_warning && !stream->loop->debug) {
        return 0;
    }
    return tell_loop(stream, pl_io_state_of(stream->loop)->names._log_transport, message,
                     is_warning ? Py_True : Py_False);
}

PL_COLD int pl_stream_report(pl_stream *stream, const char *message)
{
    if (pl_error_is_exit()) {
        return -1;
    }
    pl_except caught = pl_except_begin();
    int status = tell_loop(stream, pl_io_state_of(stream->loop)->names._report_transport_error,
                           message, caught.error);
    pl_except_end(caught);
    return status;
}

PL_COLD int pl_stream_fail(pl_stream *stream, const char *message)
{
    if (pl_error_is_exit()) {
        return -1;
    }
    int status;
    bool is_expected = PyErr_ExceptionMatches(PyExc_OSError);
    PyObject *error = PyErr_GetRaisedException();
    if (is_expected) {
        status = !stream->loop->debug
                     ? 0
                     : tell_loop(stream, pl_io_state_of(stream->loop)->names._log_transport,
                                 message, error);
    } else {
        PyErr_SetRaisedException(Py_NewRef(error));
        status = pl_stream_report(stream, message);
    }
    status = status < 0 ? -1 : pl_stream_abort(stream, error);
    Py_DECREF(error);
    return status;
}

void pl_stream_set_referenced(pl_stream *stream, bool is_referenced)
{
    if (stream->is_open) {
        stream->loop->references += (int)is_referenced - (int)stream->is_referenced;
    }
    stream->is_referenced = is_referenced;
}

static int tell_server(pl_stream *stream, PyObject *server, PyObject *method)
{
    PyObject *args[] = {server, (PyObject *)stream};
    return pl_discard(pl_loop_call_method(stream->loop, method, args, 1 + PL_SERVER_KNOWS_CLIENTS));
}

/* While the descriptor is ours, so is any watcher on it, such as that of a sendfile(). */
static void stop_watching(pl_stream *stream, pl_direction direction)
{
    if (pl_stream_fd(stream) == stream->fd) {
        pl_watch_stop(stream->loop, stream->fd, direction);
    } else {
        pl_watch_stop_own(stream->loop, stream->fd, direction, (PyObject *)stream);
    }
}

int pl_stream_release(pl_stream *stream)
{
    pl_io_state *state = pl_io_state_of(stream->loop);
    if (pl_stream_flush(stream) < 0) { /* connection_lost() itself may have written */
        PyErr_WriteUnraisable((PyObject *)stream);
    }
    stop_watching(stream, PL_READ);
    stop_watching(stream, PL_WRITE);
    if (!stream->is_open) {
        return 0;
    }
    pl_stream_set_referenced(stream, false);
    stream->is_open = false;
    stream->is_closing = true;
    stream->lost_count = Py_MAX(stream->lost_count, 1);
    pl_outbox_clear(&stream->outbox);
    pl_watch_disown(stream->loop, stream->fd, (PyObject *)stream);
    int status = 0;
    if (stream->socket == NULL) {
        close(stream->fd);
    } else {
        status = pl_discard(PyObject_CallMethodNoArgs(stream->socket, state->names.close));
    }
    PyObject *server = stream->server;
    stream->server = NULL;
    Py_CLEAR(stream->protocol);
    Py_CLEAR(stream->shortcut);
    Py_CLEAR(stream->on_drained);
    Py_CLEAR(stream->context);
    Py_CLEAR(stream->error); /* its traceback would keep the protocol alive */
    if (server != NULL && status == 0) {
        status = tell_server(stream, server, state->names._detach);
    }
    Py_XDECREF(server);
    return status;
}

static int fail_empty_waiter(pl_stream *stream)
{
    if (stream->empty_waiter == NULL) {
        return 0;
    }
    PyObject *waiter = Py_NewRef(stream->empty_waiter);
    PyObject *error =
        PyObject_CallFunction(PyExc_ConnectionError, "s", "Connection is closed by peer");
    int status = error == NULL ? -1 : pl_future_settle(stream->loop, waiter, error, true);
    Py_XDECREF(error);
    Py_DECREF(waiter);
    return status;
}

int pl_stream_finish(pl_stream *stream, PyObject *error)
{
    if (!stream->is_open) {
        return 0;
    }
    PyObject *method = pl_io_state_of(stream->loop)->names.connection_lost;
    int status = pl_discard(pl_stream_call(stream, method, error));
    PyObject *raised = status < 0 ? PyErr_GetRaisedException() : NULL;
    status |= pl_stream_release(stream) < 0 ? -1 : fail_empty_waiter(stream);
    if (raised != NULL) {
        PyErr_SetRaisedException(raised);
    }
    return status;
}

static int run_finish(pl_handle *handle, PyObject *stream, PyObject *const *args, size_t count)
{
    return pl_stream_finish((pl_stream *)stream, args[0]);
}

static PyObject *target_of_finish(pl_handle *handle)
{
    pl_stream *stream = (pl_stream *)handle->callback;
    return pl_method_or_self(stream->protocol ? stream->protocol : (PyObject *)stream,
                             pl_io_state_of(stream->loop)->names.connection_lost);
}

static PyObject *shared_context(pl_stream *stream)
{
    return PL_TRANSPORT_SHARES_CONTEXT ? stream->context : NULL;
}

static int schedule_finish(pl_stream *stream, PyObject *error)
{
    static const pl_op op = {
        .queue = PL_QUEUE_READY, .run = run_finish, .target = target_of_finish};
    stream->lost_count = 1;
    stop_watching(stream, PL_WRITE);
    return pl_schedule(stream->loop, &stream->loop->ready, &op, (PyObject *)stream, &error, 1,
                       shared_context(stream));
}

int pl_stream_close(pl_stream *stream)
{
    if (pl_io_flush(stream->io) < 0) {
        return -1;
    }
    if (stream->is_closing) {
        return 0;
    }
    stream->is_closing = true;
    stop_watching(stream, PL_READ);
    return stream->outbox.size > 0 || stream->lost_count > 0 ? 0 : schedule_finish(stream, Py_None);
}

int pl_stream_call_on_drained(pl_stream *stream)
{
    PyObject *hook = pl_or_none(stream->on_drained);
    int status = hook == Py_None ? 0 : pl_discard(pl_loop_call(stream->loop, hook, NULL, 0));
    Py_DECREF(hook);
    return status == 0 ? 0 : pl_stream_report(stream, "a drain listener failed");
}

int pl_stream_abort(pl_stream *stream, PyObject *error)
{
    if (pl_io_flush(stream->io) < 0) {
        return -1;
    }
    if (stream->lost_count > 0) {
        return 0;
    }
    stream->is_closing = true;
    stream->lost_count = 1;
    Py_XSETREF(stream->error, Py_NewRef(error));
    pl_outbox_clear(&stream->outbox);
    stop_watching(stream, PL_READ);
    if (schedule_finish(stream, error) < 0) {
        return -1;
    }
    return error == Py_None ? 0 : pl_stream_call_on_drained(stream);
}

int pl_stream_set_protocol(pl_stream *stream, PyObject *protocol)
{
    pl_io_state *state = pl_io_state_of(stream->loop);
    int is_buffered = PyObject_IsInstance(protocol, state->buffered_protocol_type);
    if (is_buffered < 0) {
        return -1;
    }
    PyObject *shortcut = NULL;
    if (PyObject_TypeCheck(protocol, (PyTypeObject *)state->tls_protocol_type) ||
        Py_IS_TYPE(protocol, (PyTypeObject *)state->stream_protocol_type)) {
        PyObject *args[] = {(PyObject *)stream->loop, (PyObject *)stream, protocol};
        shortcut = pl_loop_call_method(stream->loop, state->names._speed_up, args, 3);
        if (shortcut == NULL) {
            return -1;
        }
    }
    PyObject *previous[] = {stream->protocol, stream->shortcut};
    stream->protocol = Py_NewRef(protocol);
    stream->is_buffered = is_buffered;
    stream->shortcut = shortcut;
    stream->receiver = shortcut == NULL ? NULL
                       : is_buffered    ? pl_tls_receiver(stream->loop, shortcut)
                                        : pl_reader_receiver(stream->loop, shortcut);
    Py_XDECREF(previous[0]);
    Py_XDECREF(previous[1]);
    return 0;
}

static int run_start(pl_handle *handle, PyObject *self, PyObject *const *args, size_t count)
{
    pl_stream *stream = (pl_stream *)self;
    int status = pl_stream_start_reading(stream);
    if (status < 0) { /* the descriptor cannot be watched, so nothing would ever arrive */
        status = pl_stream_fail(stream, "Fatal error on transport");
    }
    return status < 0 || count == 0 ? status
                                    : pl_future_settle(stream->loop, args[0], Py_None, false);
}

int pl_stream_start(pl_stream *stream, PyObject *protocol, PyObject *server, PyObject *waiter)
{
    static const pl_op start_op = {.queue = PL_QUEUE_READY, .run = run_start};
    pl_loop *loop = stream->loop;
    pl_io_state *state = pl_io_state_of(loop);
    PyObject *self = (PyObject *)stream, *connection_made = NULL;
    if (pl_family_is_ip(stream->family)) {
        setsockopt(stream->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    bool done = (stream->context != NULL || PL_SET(stream->context, PyContext_CopyCurrent())) &&
                pl_stream_note_addresses(stream) == 0 &&
                pl_stream_set_protocol(stream, protocol) == 0 &&
                pl_watch_own(loop, stream->fd, self) == 0 &&
                PL_SET(connection_made, PyObject_GetAttr(protocol, state->names.connection_made)) &&
                (server == NULL || tell_server(stream, server, state->names._attach) == 0);
    if (done) {
        stream->server = Py_XNewRef(server);
        done = pl_call_soon(loop, connection_made, &self, 1, shared_context(stream)) == 0 &&
               pl_schedule(loop, &loop->ready, &start_op, self, &waiter, waiter != NULL,
                           stream->context) == 0;
    }
    Py_XDECREF(connection_made);
    if (!done) {
        PyObject *error = PyErr_GetRaisedException();
        pl_stream_release(stream);
        PyErr_SetRaisedException(error);
    }
    return done ? 0 : -1;
}

pl_stream *pl_stream_new(pl_loop *loop, int fd, int family, PyObject *socket)
{
    pl_io *io = (pl_io *)Py_XNewRef((PyObject *)pl_io_of(loop));
    pl_stream *stream =
        io == NULL ? NULL : (pl_stream *)PyType_GenericAlloc(pl_io_state_of(loop)->stream_type, 0);
    if (stream == NULL) {
        Py_XDECREF(io);
        if (socket == NULL) {
            close(fd);
        }
        return NULL;
    }
    stream->loop = (pl_loop *)Py_NewRef(loop);
    stream->io = io;
    stream->socket = Py_XNewRef(socket);
    stream->fd = fd;
    stream->family = family;
    stream->high_water = PL_DEFAULT_HIGH_WATER;
    stream->low_water = PL_DEFAULT_HIGH_WATER / 4;
    stream->max_size = PL_READ_SIZE;
    stream->is_open = true;
    pl_stream_set_referenced(stream, true);
    return stream;
}
