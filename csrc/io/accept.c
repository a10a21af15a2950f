/* Accepting plain connections. As on asyncio, the protocol is made one iteration later and told in
 * the next, but no task, future or socket object is spent on it. */
#include "io/stream.h"
#include "loop/watch.h"

#include <poll.h>

/* A listener's reader holds one tuple of these, with the socket as its argument. */
enum { FACTORY, SERVER, BATCH, PROTO, INHERITED, SETTING_COUNT };

/* Without debug mode asyncio reports nothing here; the client sees the connection close. */
static int run_setup(pl_handle *handle, PyObject *self, PyObject *const *args, size_t count)
{
    pl_stream *stream = (pl_stream *)self;
    PyObject *protocol = pl_loop_call(stream->loop, args[0], NULL, 0);
    PyObject *server = args[1] == Py_None ? NULL : args[1];
    int status = protocol == NULL ? -1 : pl_stream_start(stream, protocol, server, NULL);
    Py_XDECREF(protocol);
    if (status == 0) {
        return 0;
    }
    bool is_exit = pl_error_is_exit();
    PyObject *error = PyErr_GetRaisedException();
    status = pl_stream_release(stream);
    if (is_exit) {
        PyErr_SetRaisedException(error);
        return -1;
    }
    Py_DECREF(error);
    return status;
}

static PyObject *target_of_setup(pl_handle *handle)
{
    return pl_or_none(handle->args[0]);
}

static int adopt(pl_loop *loop, int fd, const pl_address *peer, int family, PyObject *settings)
{
    static const pl_op op = {.queue = PL_QUEUE_READY, .run = run_setup, .target = target_of_setup};
    pl_stream *stream = pl_stream_new(loop, fd, family, NULL);
    if (stream == NULL) {
        return -1;
    }
    stream->proto = (int)PyLong_AsLong(PyTuple_GET_ITEM(settings, PROTO));
    if (pl_family_is_ip(family)) {
        stream->peer = *peer;
    }
    int status = pl_schedule(loop, &loop->ready, &op, (PyObject *)stream,
                             PySequence_Fast_ITEMS(settings), 2, NULL);
    Py_DECREF(stream);
    return status;
}

/* The kernel builds a socket before it finds that nobody is waiting, so asking is cheaper. */
static bool has_client(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

static int on_clients(pl_handle *handle, PyObject *settings, PyObject *const *args, size_t count)
{
    pl_loop *loop = handle->loop;
    pl_io_state *state = pl_io_state_of(loop);
    int family = pl_socket_family(state, args[0]);
    long batch = PyLong_AsLong(PyTuple_GET_ITEM(settings, BATCH));
    for (long i = 0; i < batch && !handle->cancelled; i++) {
        int listener = pl_socket_fd(state, args[0]), fd = -1;
        if (i > 0 && !has_client(listener)) {
            break;
        }
        pl_address peer = {0};
        if (!loop->debug) {
            fd = accept4(listener, &peer.any, &(socklen_t){sizeof peer},
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        }
        if (fd < 0 && !loop->debug && (pl_would_block() || errno == ECONNABORTED)) {
            continue;
        }
        if (fd < 0) { /* asyncio's own code logs, reports the error and backs off */
            return pl_discard(pl_loop_call(loop, PyTuple_GET_ITEM(settings, INHERITED), NULL, 0));
        }
        if (adopt(loop, fd, &peer, family, settings) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *target_of_listener(pl_handle *handle)
{
    return Py_NewRef(PyTuple_GET_ITEM(handle->callback, INHERITED));
}

static PyObject *start_accepting(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    static const pl_op op = {.queue = PL_QUEUE_IO, .run = on_clients, .target = target_of_listener};
    pl_loop *loop = pl_loop_argument(module, args, count, 4);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_io_state *state = pl_io_state_of(loop);
    PyObject *socket = args[1], *settings = args[2], *ignored;
    int number;
    if (!Py_IS_TYPE(socket, (PyTypeObject *)state->socket_type) || !PyTuple_CheckExact(settings)) {
        return PyErr_Format(PyExc_TypeError, "expected a socket.socket and a tuple");
    }
    if (!PyArg_ParseTuple(settings, "OOiiO", &ignored, &ignored, &number, &number, &ignored)) {
        return NULL;
    }
    pl_handle *handle =
        pl_handle_new(loop, NULL, &op, settings, &socket, 1, args[3] == Py_None ? NULL : args[3]);
    int status = handle ? pl_watch_start(loop, pl_socket_fd(state, socket), PL_READ, handle) : -1;
    Py_XDECREF(handle);
    return pl_none_unless_failed(status);
}

static PyMethodDef functions[] = {
    {"start_accepting", PL_METHOD(start_accepting), METH_FASTCALL,
     "start_accepting($module, loop, sock, settings, context, /)\n--\n\n"},
    {0},
};

int pl_accept_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
