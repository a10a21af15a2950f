/* The shortcut through asyncio's datagram transport, for IP sockets: receiving, and sending when
 * nothing is waiting to be sent. */
#include "io/shortcut.h"
#include "base/time.h"
#include "loop/watch.h"

#define NAMES(X)                                                                                   \
    X(_buffer)                                                                                     \
    X(_conn_lost)                                                                                  \
    X(_protocol)                                                                                   \
    X(_sendto)                                                                                     \
    X(datagram_received)                                                                           \
    X(error_received)                                                                              \
    X(max_size)

typedef struct {
    PyTypeObject *type;
    struct {
        NAMES(PL_NAME_FIELD)
    } names;
} datagram_state;

enum { MAX_BURST = 32, SINGLE_READS_AFTER_A_MISS = 16 };

typedef struct {
    PyObject_HEAD
    pl_loop *loop;       /* owned */
    PyObject *transport; /* owned: a weak reference, as the transport owns us */
    PyObject *socket;    /* owned */
    PyObject *remote;    /* owned: the only address it may send to, or None */
    PyObject *sender;    /* owned: the latest sender's tuple, which replies usually pass back */
    pl_address sender_address;
    int family, single_reads;
    bool is_connected;
} datagram;

static datagram_state *state_of(datagram *self)
{
    return self->loop->state->parts[PL_PART_DATAGRAM];
}

static int call_protocol(datagram *self, PyObject *transport, PyObject *method, PyObject *first,
                         PyObject *second)
{
    PyObject *args[] = {PyObject_GetAttr(transport, state_of(self)->names._protocol), first,
                        second};
    int status =
        args[0] ? pl_discard(pl_loop_call_method(self->loop, method, args, second ? 3 : 2)) : -1;
    Py_XDECREF(args[0]);
    return status;
}

static int report_errno(datagram *self, PyObject *transport)
{
    pl_raise_errno(errno);
    PyObject *error = PyErr_GetRaisedException();
    int status = call_protocol(self, transport, state_of(self)->names.error_received, error, NULL);
    Py_DECREF(error);
    return status;
}

static bool is_same(const pl_address *a, const pl_address *b)
{
    return memcmp(&a->v6, &b->v6, sizeof a->v6) == 0;
}

static PyObject *with_port(PyObject *address, long port)
{
    PyObject *const *old = PySequence_Fast_ITEMS(address);
    PyObject *number = PyLong_FromLong(port);
    PyObject *moved = number == NULL ? NULL
                      : PyTuple_GET_SIZE(address) == 2
                          ? PyTuple_Pack(2, old[0], number)
                          : PyTuple_Pack(4, old[0], number, old[2], old[3]);
    Py_XDECREF(number);
    return moved;
}

/* Writing out a host takes longer than all else here, and the last sender's often serves again. */
static PyObject *name_sender(datagram *self, const pl_address *address)
{
    pl_address moved = self->sender_address;
    moved.v6.sin6_port = address->v6.sin6_port; /* it has the same place in both families */
    if (self->sender == NULL || !PyTuple_Check(self->sender) || !is_same(&moved, address)) {
        Py_XSETREF(self->sender, pl_address_to_object(address));
    } else if (!is_same(&self->sender_address, address)) {
        Py_SETREF(self->sender, with_port(self->sender, ntohs(address->v6.sin6_port)));
    }
    self->sender_address = *address;
    return Py_XNewRef(self->sender);
}

/* Returns 1 if there was a datagram. */
static int receive(datagram *self, PyObject *transport, Py_ssize_t limit)
{
    pl_io *io = pl_io_of(self->loop);
    PyObject *buffer = io == NULL ? NULL : pl_buffer_start(io, limit);
    if (buffer == NULL) {
        return -1;
    }
    pl_address address = {.v6 = {0}};
    ssize_t size =
        recvfrom(pl_socket_fd(pl_io_state_of(self->loop), self->socket), PyBytes_AS_STRING(buffer),
                 (size_t)limit, MSG_DONTWAIT, &address.any, &(socklen_t){sizeof address});
    if (size < 0) {
        pl_buffer_cancel(io, buffer);
        return pl_would_block() ? 0 : report_errno(self, transport);
    }
    PyObject *data = pl_buffer_finish(io, buffer, size);
    PyObject *sender = data == NULL ? NULL : name_sender(self, &address);
    PyObject *method = state_of(self)->names.datagram_received;
    int status = sender == NULL ? -1 : call_protocol(self, transport, method, data, sender);
    Py_XDECREF(sender);
    Py_XDECREF(data);
    return status < 0 ? -1 : 1;
}

/* asyncio reads one datagram an iteration. Reading on is the same thing for as long as the next
 * iteration would have had nothing else to do, and saves its poll. */
PL_HOT static int on_readable(pl_handle *handle, PyObject *shortcut, PyObject *const *args,
                              size_t count)
{
    datagram *self = (datagram *)shortcut;
    Py_ssize_t limit = pl_attribute_size(args[0], state_of(self)->names.max_size);
    if (limit < 0) {
        return PyErr_Occurred() ? -1 : pl_discard(pl_raise_errno(EINVAL));
    }
    if (self->single_reads > 0) {
        self->single_reads--;
        return receive(self, args[0], limit) < 0 ? -1 : 0;
    }
    int64_t began_ns = pl_rough_ns();
    int status, reads = 0;
    while ((status = receive(self, args[0], limit)) > 0 && ++reads < MAX_BURST &&
           !handle->cancelled && pl_loop_is_quiet(self->loop) && pl_rough_ns() == began_ns) {
    }
    self->single_reads = status == 0 && reads <= 1 ? SINGLE_READS_AFTER_A_MISS : 0;
    return status < 0 ? -1 : 0;
}

static PyObject *target_of_read(pl_handle *handle)
{
    datagram_state *state = handle->loop->state->parts[PL_PART_DATAGRAM];
    PyObject *protocol = pl_method_or_self(handle->args[0], state->names._protocol);
    PyObject *method = pl_method_or_self(protocol, state->names.datagram_received);
    Py_DECREF(protocol);
    return method;
}

static PyObject *start_reading(datagram *self, PyObject *const *args, Py_ssize_t count)
{
    static const pl_op op = {.queue = PL_QUEUE_IO, .run = on_readable, .target = target_of_read};
    if (count != 2) {
        return PyErr_Format(PyExc_TypeError, "expected a transport and a context");
    }
    PL_LOCK(self->loop);
    int fd = pl_socket_fd(pl_io_state_of(self->loop), self->socket);
    pl_handle *handle = pl_handle_new(self->loop, NULL, &op, (PyObject *)self, args, 1, args[1]);
    int status = handle == NULL ? -1 : pl_watch_start(self->loop, fd, PL_READ, handle);
    Py_XDECREF(handle);
    return pl_none_unless_failed(status);
}

static bool find_destination(datagram *self, PyObject *given, pl_address *address)
{
    if (self->is_connected) {
        return given == Py_None || given == self->remote;
    }
    if (given == self->sender) {
        *address = self->sender_address;
    }
    return self->remote == Py_None &&
           (given == self->sender || pl_address_parse(given, self->family, address));
}

/* Returns 1 if the datagram was dealt with, and 0 to leave it to asyncio. */
static int send_now(datagram *self, PyObject *transport, PyObject *data, PyObject *given)
{
    datagram_state *state = state_of(self);
    pl_address address;
    if (!PyBytes_CheckExact(data) || PyBytes_GET_SIZE(data) == 0 ||
        !find_destination(self, given, &address)) {
        return 0;
    }
    int is_busy = pl_attribute_is_true(transport, state->names._conn_lost);
    is_busy = is_busy == 0 ? pl_attribute_is_true(transport, state->names._buffer) : is_busy;
    if (is_busy != 0) {
        return is_busy < 0 ? -1 : 0;
    }
    pl_loop_expect_io(self->loop);
    if (sendto(pl_socket_fd(pl_io_state_of(self->loop), self->socket), PyBytes_AS_STRING(data),
               (size_t)PyBytes_GET_SIZE(data), PL_SEND_FLAGS,
               self->is_connected ? NULL : &address.any,
               self->is_connected ? 0 : pl_address_size(&address)) >= 0) {
        return 1;
    }
    return pl_would_block() ? 0 : report_errno(self, transport) < 0 ? -1 : 1;
}

PL_HOT static PyObject *datagram_sendto(datagram *self, PyObject *const *args, Py_ssize_t count,
                                        PyObject *keywords)
{
    static const pl_signature signature = {"sendto", 2, 1, false, {"data", "addr"}};
    PL_LOCK(self->loop);
    PyObject *values[3];
    if (pl_parse(&signature, args, count, keywords, values + 1) < 0) {
        return NULL;
    }
    int status = PyWeakref_GetRef(self->transport, &values[0]);
    if (status > 0) { /* else it was collected, and so is closed */
        values[2] = values[2] == NULL ? Py_None : values[2];
        status = send_now(self, values[0], values[1], values[2]);
        if (status == 0) {
            status = pl_discard(
                pl_loop_call_method(self->loop, state_of(self)->names._sendto, values, 3));
        }
        Py_DECREF(values[0]);
    }
    return pl_none_unless_failed(status);
}

static int datagram_traverse(datagram *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->loop);
    Py_VISIT(self->transport);
    Py_VISIT(self->socket);
    Py_VISIT(self->remote);
    return 0;
}

static void datagram_dealloc(datagram *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->loop);
    Py_XDECREF(self->transport);
    Py_XDECREF(self->socket);
    Py_XDECREF(self->remote);
    Py_XDECREF(self->sender);
    pl_object_free(self);
}

static PyObject *datagram_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    pl_state *state = PyType_GetModuleState(type);
    pl_io_state *io_state = state->parts[PL_PART_IO];
    PyObject *loop, *transport, *socket, *remote;
    int is_connected;
    if (!PyArg_ParseTuple(args, "OOO!Op", &loop, &transport, io_state->socket_type, &socket,
                          &remote, &is_connected) ||
        pl_loop_cast(state, loop) == NULL) {
        return NULL;
    }
    PyObject *reference = PyWeakref_NewRef(transport, NULL);
    datagram *self = reference == NULL ? NULL : (datagram *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->loop = (pl_loop *)Py_NewRef(loop);
        self->transport = Py_NewRef(reference);
        self->socket = Py_NewRef(socket);
        self->remote = Py_NewRef(remote);
        self->family = pl_socket_family(io_state, socket);
        self->is_connected = is_connected;
    }
    Py_XDECREF(reference);
    return (PyObject *)self;
}

static PyMethodDef methods[] = {
    {"sendto", PL_METHOD(datagram_sendto), PL_FASTCALL_KEYWORDS,
     "sendto($self, /, data, addr=None)\n--\n\n"},
    {"start_reading", PL_METHOD(start_reading), METH_FASTCALL,
     "start_reading($self, transport, context, /)\n--\n\n"},
    {0},
};

static PyType_Spec spec = {
    .name = "pyloop._core.DatagramShortcut",
    .basicsize = sizeof(datagram),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_new, datagram_new},
                             {Py_tp_traverse, datagram_traverse},
                             {Py_tp_dealloc, datagram_dealloc},
                             {Py_tp_methods, methods},
                             {0}},
};

int pl_datagram_exec(PyObject *module)
{
    datagram_state *state = pl_state_create(module, PL_PART_DATAGRAM, sizeof *state);
    bool done = state != NULL && pl_intern(&state->names, NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(state->type, pl_type_add(module, &spec, NULL));
    return done ? 0 : -1;
}
