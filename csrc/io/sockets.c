/* The native half of sock_recv(), sock_recv_into(), sock_sendall() and sock_connect().
 *
 * Each function tries the call at once. It returns the result; or a SocketWait, a context manager
 * that gives the future to await; or NotImplemented for anything unusual, which asyncio handles. */
#include "io/address.h"
#include "io/stream.h"
#include "loop/watch.h"

typedef struct socket_wait socket_wait;

/* Returns the result, or NULL with an exception, or NULL without one if it would block. */
typedef PyObject *attempt(pl_loop *loop, int fd, PyObject *argument, Py_ssize_t *progress);

struct socket_wait {
    pl_handle handle; /* its callback is the future, and its arguments the socket and `argument` */
    attempt *retry;
    Py_ssize_t progress;
    int fd;
    pl_direction direction;
};

static PyObject *block_or_raise(void)
{
    return pl_would_block() ? NULL : pl_raise_errno(errno);
}

static PyObject *try_recv(pl_loop *loop, int fd, PyObject *argument, Py_ssize_t *progress)
{
    Py_ssize_t limit = PyLong_AsSsize_t(argument);
    pl_io *io = limit < 0 ? NULL : pl_io_of(loop);
    PyObject *buffer = io == NULL ? NULL : pl_buffer_start(io, limit);
    if (buffer == NULL) {
        return NULL;
    }
    ssize_t size = recv(fd, PyBytes_AS_STRING(buffer), (size_t)limit, MSG_DONTWAIT);
    if (size >= 0) {
        return pl_buffer_finish(io, buffer, size);
    }
    pl_buffer_cancel(io, buffer);
    return block_or_raise();
}

static PyObject *try_recv_into(pl_loop *loop, int fd, PyObject *argument, Py_ssize_t *progress)
{
    Py_buffer view;
    if (!PyArg_Parse(argument, "w*:recv_into", &view)) {
        return NULL;
    }
    ssize_t size = view.len == 0 ? 0 : recv(fd, view.buf, (size_t)view.len, MSG_DONTWAIT);
    PyObject *result = size >= 0 ? PyLong_FromSsize_t(size) : block_or_raise();
    PyBuffer_Release(&view);
    return result;
}

static PyObject *try_sendall(pl_loop *loop, int fd, PyObject *argument, Py_ssize_t *progress)
{
    /* A send of this much is cut short only by a full socket, and so an edge will follow. */
    enum { MAX_SEND = 1 << 30 };
    Py_buffer view;
    if (PyObject_GetBuffer(argument, &view, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    ssize_t sent;
    do {
        Py_ssize_t start = Py_MIN(*progress, view.len);
        sent = send(fd, (char *)view.buf + start, (size_t)Py_MIN(view.len - start, MAX_SEND),
                    PL_SEND_FLAGS);
        *progress += Py_MAX(sent, 0);
    } while (sent == MAX_SEND && *progress < view.len);
    pl_loop_expect_io(loop);
    PyObject *result = sent < 0                ? block_or_raise()
                       : *progress >= view.len ? Py_NewRef(Py_None)
                                               : NULL;
    PyBuffer_Release(&view);
    return result;
}

static PyObject *check_connected(pl_loop *loop, int fd, PyObject *address, Py_ssize_t *progress)
{
    int error = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) < 0) {
        return pl_raise_errno(errno);
    }
    if (error == 0) {
        Py_RETURN_NONE;
    }
    PyObject *args =
        Py_BuildValue("iN", error, PyUnicode_FromFormat("Connect call failed %S", address));
    if (args != NULL) {
        PyErr_SetObject(PyExc_OSError, args);
        Py_DECREF(args);
    }
    return NULL;
}

static void stop(socket_wait *wait)
{
    pl_watch *watch = pl_watch_find(wait->handle.loop, wait->fd);
    if (watch != NULL && watch->handles[wait->direction] == &wait->handle) {
        pl_watch_stop(wait->handle.loop, wait->fd, wait->direction);
    }
}

static int on_ready(pl_handle *handle, PyObject *future, PyObject *const *args, size_t count)
{
    socket_wait *wait = (socket_wait *)handle;
    pl_loop *loop = handle->loop;
    pl_io_state *state = pl_io_state_of(loop);
    int is_done = pl_truth(pl_loop_call_method(loop, state->names.done, &future, 1));
    if (is_done != 0) { /* cancelled: the data stays in the socket */
        return is_done < 0 ? -1 : 0;
    }
    PyObject *result = wait->retry(loop, pl_socket_fd(state, args[0]), args[1], &wait->progress);
    if (result == NULL && (!PyErr_Occurred() || pl_error_is_exit())) {
        return PyErr_Occurred() ? -1 : 0;
    }
    PyObject *method = result != NULL ? state->names.set_result : state->names.set_exception;
    PyObject *outcome[] = {future, result != NULL ? result : PyErr_GetRaisedException()};
    stop(wait);
    int status = pl_discard(pl_loop_call_method(loop, method, outcome, 2));
    Py_DECREF(outcome[1]);
    return status;
}

static PyObject *target_of_wait(pl_handle *handle)
{
    pl_io_state *state = pl_io_state_of(handle->loop);
    attempt *retry = ((socket_wait *)handle)->retry;
    return pl_method_or_self((PyObject *)handle->loop,
                             retry == check_connected ? state->names.sock_connect
                             : retry == try_sendall   ? state->names.sock_sendall
                                                      : state->names.sock_recv);
}

static const pl_op wait_op = {.queue = PL_QUEUE_IO, .run = on_ready, .target = target_of_wait};

static int refuse_transports(pl_loop *loop, int fd)
{
    pl_watch *watch = pl_watch_find(loop, fd);
    pl_handle *reader = watch == NULL ? NULL : watch->handles[PL_READ];
    if (watch == NULL || (watch->transport == NULL && (reader == NULL || reader->op == &wait_op))) {
        return 0;
    }
    PyObject *args[] = {(PyObject *)loop, PyLong_FromLong(fd)};
    PyObject *method = pl_io_state_of(loop)->names._ensure_fd_no_transport;
    int status = args[1] == NULL ? -1 : pl_discard(pl_loop_call_method(loop, method, args, 2));
    Py_XDECREF(args[1]);
    return status;
}

static PyObject *begin_wait(pl_loop *loop, int fd, PyObject *const *args, attempt *retry,
                            Py_ssize_t progress)
{
    PyObject *future = refuse_transports(loop, fd) < 0 ? NULL : pl_loop_create_future(loop);
    pl_handle *handle = future == NULL ? NULL
                                       : pl_handle_new(loop, pl_io_state_of(loop)->wait_type,
                                                       &wait_op, future, args, 2, NULL);
    Py_XDECREF(future);
    if (handle == NULL) {
        return NULL;
    }
    socket_wait *wait = (socket_wait *)handle;
    wait->retry = retry;
    wait->progress = progress;
    wait->fd = fd;
    wait->direction = retry == try_sendall || retry == check_connected ? PL_WRITE : PL_READ;
    if (pl_watch_await(loop, fd, wait->direction, handle, args[0]) < 0) {
        Py_CLEAR(handle);
    }
    return (PyObject *)handle;
}

/* The descriptor of an ordinary, open socket, or -1. */
static int plain_descriptor(pl_loop *loop, PyObject *socket)
{
    pl_io_state *state = pl_io_state_of(loop);
    bool is_plain =
        !loop->debug && !loop->closed && Py_IS_TYPE(socket, (PyTypeObject *)state->socket_type);
    return is_plain ? pl_socket_fd(state, socket) : -1;
}

static PyObject *perform(PyObject *module, PyObject *const *args, Py_ssize_t count, attempt *try)
{
    pl_loop *loop = pl_loop_argument(module, args, count, 3);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_io *io = (pl_io *)loop->parts[PL_PART_IO];
    if (io != NULL && pl_io_flush(io) < 0) {
        return NULL;
    }
    int overflow, fd = plain_descriptor(loop, args[1]);
    if (fd < 0 || (try == try_recv && (!PyLong_CheckExact(args[2]) ||
                                       PyLong_AsLongAndOverflow(args[2], &overflow) <= 0))) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    Py_ssize_t progress = 0;
    PyObject *result = try(loop, fd, args[2], &progress);
    if (result != NULL || PyErr_Occurred()) {
        return result;
    }
    /* While data waits to be sent, a view keeps it from being resized. */
    PyObject *held[] = {args[1],
                        try == try_sendall ? PyMemoryView_FromObject(args[2]) : Py_NewRef(args[2])};
    result = held[1] == NULL ? NULL : begin_wait(loop, fd, held, try, progress);
    Py_XDECREF(held[1]);
    return result;
}

static PyObject *sock_recv(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return perform(module, args, count, try_recv);
}

static PyObject *sock_recv_into(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return perform(module, args, count, try_recv_into);
}

static PyObject *sock_sendall(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return perform(module, args, count, try_sendall);
}

/* Returns 0, an errno, or -1. The socket's own method raises the audit event. */
static int start_connecting(pl_loop *loop, PyObject *const *args)
{
    PyObject *result = pl_loop_call(loop, pl_io_state_of(loop)->socket_connect_ex, args, 2);
    int error = result == NULL ? -1 : (int)PyLong_AsLong(result);
    Py_XDECREF(result);
    return error;
}

/* Whether connect_ex(), which makes no exception, can stand for connect(). Or -1. */
static int connects_plainly(pl_io_state *state, PyObject *socket)
{
    int is_unpatched =
        pl_attribute_is(state->socket_type, state->names.connect, state->socket_connect);
    int has_timeout = is_unpatched > 0 ? pl_attribute_is_true(socket, state->names.timeout) : 1;
    return is_unpatched < 0 || has_timeout < 0 ? -1 : !has_timeout;
}

static PyObject *sock_connect(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    pl_loop *loop = pl_loop_argument(module, args, count, 3);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_io_state *state = pl_io_state_of(loop);
    pl_address address;
    int fd = plain_descriptor(loop, args[1]);
    bool is_numeric =
        fd >= 0 && pl_address_parse(args[2], pl_socket_family(state, args[1]), &address);
    int is_plain = is_numeric ? connects_plainly(state, args[1]) : 0;
    if (is_plain <= 0) {
        return is_plain < 0 ? NULL : Py_NewRef(Py_NotImplemented);
    }
    int error = start_connecting(loop, args + 1);
    if (error == EINPROGRESS || error == EINTR || error == EAGAIN || error == EALREADY) {
        return begin_wait(loop, fd, args + 1, check_connected, 0);
    }
    return error > 0 ? pl_raise_errno(error) : pl_none_unless_failed(error);
}

static PyObject *is_ipv4_address(PyObject *module, PyObject *object)
{
    pl_address address;
    return PyBool_FromLong(pl_address_parse(object, AF_INET, &address));
}

static PyObject *wait_enter(socket_wait *wait, PyObject *unused)
{
    PL_LOCK(wait->handle.loop);
    return pl_or_none(wait->handle.callback);
}

static PyObject *wait_exit(socket_wait *wait, PyObject *const *args, Py_ssize_t count)
{
    PL_LOCK(wait->handle.loop);
    stop(wait);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"__enter__", PL_METHOD(wait_enter), METH_NOARGS, NULL},
    {"__exit__", PL_METHOD(wait_exit), METH_FASTCALL, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "pyloop._core.SocketWait",
    .basicsize = sizeof(socket_wait),
    .flags = PL_INTERNAL_FLAGS,
    .slots = (PyType_Slot[]){PL_HANDLE_SLOTS, {Py_tp_methods, methods}, {0}},
};

#define FUNCTION(name, parameter)                                                                  \
    {#name, PL_METHOD(name), METH_FASTCALL, #name "($module, loop, sock, " parameter ", /)\n--\n\n"}

static PyMethodDef functions[] = {
    FUNCTION(sock_recv, "n"),
    FUNCTION(sock_recv_into, "buf"),
    FUNCTION(sock_sendall, "data"),
    FUNCTION(sock_connect, "address"),
    {"is_ipv4_address", is_ipv4_address, METH_O, "is_ipv4_address($module, address, /)\n--\n\n"},
    {0},
};

int pl_sockets_exec(PyObject *module, pl_io_state *state)
{
    pl_loop_state *shared = pl_state_part(module, PL_PART_LOOP);
    state->wait_type = pl_type_add(module, &spec, (PyObject *)shared->handle_type);
    return state->wait_type == NULL ? -1 : PyModule_AddFunctions(module, functions);
}
