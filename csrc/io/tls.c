/* The shortcut through asyncio's SSLProtocol: reading and writing on an established connection that
 * is not paused. It drives ssl's own objects over their memory BIOs, so any SSLContext works. */
#include "io/shortcut.h"

#define NAMES(X)                                                                                   \
    X(_app_protocol)                                                                               \
    X(_app_protocol_is_buffer)                                                                     \
    X(_app_reading_paused)                                                                         \
    X(_app_writing_paused)                                                                         \
    X(_call_eof_received)                                                                          \
    X(_control_ssl_reading)                                                                        \
    X(_do_write)                                                                                   \
    X(_fatal_error)                                                                                \
    X(_ssl_protocol)                                                                               \
    X(_transport)                                                                                  \
    X(_ssl_reading_paused)                                                                         \
    X(_ssl_writing_paused)                                                                         \
    X(_start_shutdown) X(_state) X(_write_appdata) X(pending) X(read) X(write)

typedef struct {
    PyTypeObject *type;
    PyObject *base, *inherited_write;
    struct {
        NAMES(PL_NAME_FIELD)
    } names;
} tls_state;

enum {
    RECORD_SIZE = 16 * 1024, /* the most plaintext in one record */
    SLICE_SIZE = 256 * 1024, /* encrypted at a time: a BIO never gives memory back */
};

/* In the order in which the constructor takes them. */
enum { STREAM, PROTOCOL, ENGINE, INCOMING, OUTGOING, BACKLOG, ESTABLISHED, TRY_AGAIN, PART_COUNT };

typedef struct {
    PyObject_HEAD
    PyObject *parts; /* owned: a tuple */
    tls_state *state;
} tls;

#define PART(self, index) PyTuple_GET_ITEM((self)->parts, index)

static pl_stream *stream_of(tls *self)
{
    return (pl_stream *)PART(self, STREAM);
}

static PyObject *call(tls *self, int part, PyObject *method, PyObject *first, PyObject *second)
{
    PyObject *args[] = {PART(self, part), first, second};
    return pl_loop_call_method(stream_of(self)->loop, method, args, second ? 3 : first ? 2 : 1);
}

static int call_protocol(tls *self, PyObject *method)
{
    return pl_discard(call(self, PROTOCOL, method, NULL, NULL));
}

/* Whether the connection is established and neither flag is set, or -1. */
static int is_plain(tls *self, PyObject *flag, PyObject *other_flag)
{
    PyObject *protocol = PART(self, PROTOCOL);
    int plain = pl_attribute_is(protocol, self->state->names._state, PART(self, ESTABLISHED));
    plain = plain > 0 ? pl_attribute_is(protocol, flag, Py_False) : plain;
    return plain > 0 ? pl_attribute_is(protocol, other_flag, Py_False) : plain;
}

/* Ends the connection with the exception being raised, as asyncio's protocol would. */
static int fail(tls *self)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    pl_except caught = pl_except_begin();
    PyObject *message = PyUnicode_FromString("Fatal error on SSL protocol");
    int status = message ? pl_discard(call(self, PROTOCOL, self->state->names._fatal_error,
                                           caught.error, message))
                         : -1;
    Py_XDECREF(message);
    pl_except_end(caught);
    return status;
}

static bool clear_if_try_again(tls *self)
{
    bool matches = PyErr_ExceptionMatches(PART(self, TRY_AGAIN));
    if (matches) {
        PyErr_Clear();
    }
    return matches;
}

/* Decrypts one record into `buffer`, and returns its size, or 0 at the end of the stream, or -1. */
static Py_ssize_t read_record(tls *self, char *buffer)
{
    /* Only the engine, which is _ssl's own type, sees this view, and it keeps nothing. */
    PyObject *view = PyMemoryView_FromMemory(buffer, RECORD_SIZE, PyBUF_WRITE);
    PyObject *limit = view == NULL ? NULL : PyLong_FromLong(RECORD_SIZE);
    PyObject *count =
        limit == NULL ? NULL : call(self, ENGINE, self->state->names.read, limit, view);
    Py_ssize_t size = count == NULL ? -1 : PyLong_AsSsize_t(count);
    Py_XDECREF(count);
    Py_XDECREF(limit);
    Py_XDECREF(view);
    return size;
}

/* Returns all the plaintext there is. It stops when the BIO is empty, because finding that out by
 * provoking SSLWantReadError costs as much as decrypting a short record. */
static PyObject *decrypt(tls *self, Py_ssize_t pending, bool *is_at_end)
{
    pl_io *io = stream_of(self)->io;
    /* Plaintext is shorter than its records, but the engine may hold the start of the first. */
    PyObject *buffer = pl_buffer_start(io, pending + ((Py_ssize_t)2 * RECORD_SIZE));
    if (buffer == NULL) {
        return NULL;
    }
    Py_ssize_t size = 0;
    while (pending > 0 && size + RECORD_SIZE <= PyBytes_GET_SIZE(buffer)) {
        Py_ssize_t count = read_record(self, PyBytes_AS_STRING(buffer) + size);
        if (count <= 0) {
            *is_at_end = count == 0;
            pending = count == 0 || clear_if_try_again(self) ? 0 : -1;
        } else {
            size += count;
            pending = pl_attribute_size(PART(self, INCOMING), self->state->names.pending);
        }
    }
    if (pending < 0) {
        pl_buffer_cancel(io, buffer);
        return NULL;
    }
    return pl_buffer_finish(io, buffer, size);
}

static int deliver(tls *self, PyObject *data)
{
    pl_loop *loop = stream_of(self)->loop;
    PyObject *args[] = {PyObject_GetAttr(PART(self, PROTOCOL), self->state->names._app_protocol),
                        data};
    PyObject *method = pl_io_state_of(loop)->names.data_received;
    int status = args[0] == NULL ? -1 : pl_discard(pl_loop_call_method(loop, method, args, 2));
    Py_XDECREF(args[0]);
    return status;
}

/* Reading can make the engine want to answer, and can unblock what was waiting to be written. */
static int catch_up_writing(tls *self)
{
    tls_state *state = self->state;
    int has_work = PyObject_IsTrue(PART(self, BACKLOG));
    if (has_work == 0) {
        has_work = pl_attribute_is_true(PART(self, OUTGOING), state->names.pending);
    }
    if (has_work == 0) {
        has_work = pl_attribute_is_true(PART(self, PROTOCOL), state->names._app_writing_paused);
    }
    return has_work > 0 ? call_protocol(self, state->names._do_write) : has_work;
}

static int catch_up(tls *self)
{
    tls_state *state = self->state;
    int is_paused =
        catch_up_writing(self) < 0
            ? -1
            : pl_attribute_is_true(PART(self, PROTOCOL), state->names._ssl_reading_paused);
    return is_paused > 0 ? call_protocol(self, state->names._control_ssl_reading) : is_paused;
}

static int read_all(tls *self)
{
    tls_state *state = self->state;
    bool is_at_end = false;
    Py_ssize_t pending = pl_attribute_size(PART(self, INCOMING), state->names.pending);
    PyObject *data = pending < 0 ? NULL : decrypt(self, pending, &is_at_end);
    int status = data == NULL ? -1 : PyBytes_GET_SIZE(data) == 0 ? 0 : deliver(self, data);
    Py_XDECREF(data);
    if (status < 0 || (is_at_end && (call_protocol(self, state->names._call_eof_received) < 0 ||
                                     call_protocol(self, state->names._start_shutdown) < 0))) {
        return -1;
    }
    return catch_up(self);
}

static int receive(pl_stream *stream, PyObject *shortcut, PyObject *data)
{
    tls *self = (tls *)shortcut;
    tls_state *state = self->state;
    if (pl_discard(call(self, INCOMING, state->names.write, data, NULL)) < 0) {
        return -1;
    }
    int plain =
        is_plain(self, state->names._app_reading_paused, state->names._app_protocol_is_buffer);
    if (plain != 0) {
        return plain < 0 ? -1 : read_all(self) < 0 ? fail(self) : 0;
    }
    PyObject *zero = PyLong_FromLong(0); /* it is in the BIO already */
    PyObject *method = pl_io_state_of(stream_of(self)->loop)->names.buffer_updated;
    int status = zero == NULL ? -1 : pl_discard(call(self, PROTOCOL, method, zero, NULL));
    Py_XDECREF(zero);
    return status;
}

static PyObject *target(PyObject *shortcut)
{
    tls *self = (tls *)shortcut;
    PyObject *protocol = pl_method_or_self(PART(self, PROTOCOL), self->state->names._app_protocol);
    PyObject *method =
        pl_method_or_self(protocol, pl_io_state_of(stream_of(self)->loop)->names.data_received);
    Py_DECREF(protocol);
    return method;
}

const pl_receiver *pl_tls_receiver(pl_loop *loop, PyObject *shortcut)
{
    static const pl_receiver receiver = {receive, target};
    return Py_IS_TYPE(shortcut, ((tls_state *)loop->state->parts[PL_PART_TLS])->type) ? &receiver
                                                                                      : NULL;
}

static int write_through_protocol(tls *self, PyObject *data)
{
    /* asyncio's backlog keeps what it is given, and the caller may reuse its buffer. */
    PyObject *pieces = Py_BuildValue("(N)", PyBytes_FromObject(data));
    int status =
        pieces ? pl_discard(call(self, PROTOCOL, self->state->names._write_appdata, pieces, NULL))
               : -1;
    Py_XDECREF(pieces);
    return status;
}

/* Encrypts and sends; returns how many bytes the engine took, or -1. */
static Py_ssize_t encrypt_slice(tls *self, PyObject *slice)
{
    PyObject *count = call(self, ENGINE, self->state->names.write, slice, NULL);
    if (count == NULL) {
        return clear_if_try_again(self) ? 0 : -1;
    }
    Py_ssize_t size = PyLong_AsSsize_t(count);
    Py_DECREF(count);
    PyObject *records = size < 0 ? NULL : call(self, OUTGOING, self->state->names.read, NULL, NULL);
    int status = records == NULL ? -1 : pl_stream_write(stream_of(self), records);
    Py_XDECREF(records);
    return status < 0 ? -1 : size;
}

static int write_plain(tls *self, PyObject *data, Py_ssize_t size)
{
    PyObject *view = size > SLICE_SIZE ? PyMemoryView_FromObject(data) : Py_NewRef(data);
    Py_ssize_t done = view == NULL ? -1 : 0;
    while (done >= 0 && done < size && stream_of(self)->lost_count == 0) {
        PyObject *slice = done == 0 && size <= SLICE_SIZE
                              ? Py_NewRef(view)
                              : PySequence_GetSlice(view, done, done + SLICE_SIZE);
        Py_ssize_t taken = slice == NULL ? -1 : encrypt_slice(self, slice);
        Py_XDECREF(slice);
        if (taken == 0) { /* a renegotiation is under way */
            slice = PySequence_GetSlice(view, done, size);
            taken = slice == NULL || write_through_protocol(self, slice) < 0 ? -1 : size;
            Py_XDECREF(slice);
        }
        done = taken < 0 ? -1 : done + taken;
    }
    Py_XDECREF(view);
    return done < 0 ? fail(self) : 0;
}

/* Returns 1 if it wrote, and 0 to leave that to asyncio. */
static int write_if_plain(tls_state *state, pl_stream *stream, PyObject *protocol, PyObject *data)
{
    PL_LOCK(stream->loop);
    tls *self = (tls *)stream->shortcut;
    if (self == NULL || !Py_IS_TYPE(self, state->type) || PART(self, PROTOCOL) != protocol ||
        stream->lost_count > 0) {
        return 0;
    }
    Py_INCREF(self);
    int status = is_plain(self, state->names._ssl_writing_paused, state->names._app_writing_paused);
    status = status > 0 ? PyObject_Not(PART(self, BACKLOG)) : status;
    Py_ssize_t size = status > 0 ? PyObject_Size(data) : 0;
    if (size < 0 || (size > 0 && write_plain(self, data, size) < 0)) {
        status = -1;
    }
    Py_DECREF(self);
    return status;
}

/* Sizes and slices count bytes here, which a view of anything else does not. */
static bool is_flat(PyObject *data)
{
    Py_buffer *view = PyMemoryView_Check(data) ? PyMemoryView_GET_BUFFER(data) : NULL;
    return PyBytes_CheckExact(data) || PyByteArray_CheckExact(data) ||
           (view && view->ndim == 1 && view->itemsize == 1 && view->strides[0] == 1);
}

/* The write() of the transport that the application sees. */
static PyObject *tls_write(PyObject *module, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords)
{
    pl_state *all = PyModule_GetState(module);
    tls_state *state = all->parts[PL_PART_TLS];
    PyTypeObject *stream_type = ((pl_io_state *)all->parts[PL_PART_IO])->stream_type;
    if (count == 2 && keywords == NULL && is_flat(args[1]) &&
        pl_attribute_is(state->base, state->names.write, state->inherited_write) > 0) {
        PyObject *protocol = pl_method_or_self(args[0], state->names._ssl_protocol);
        PyObject *stream = pl_method_or_self(protocol, state->names._transport);
        int status = Py_IS_TYPE(stream, stream_type)
                         ? write_if_plain(state, (pl_stream *)stream, protocol, args[1])
                         : 0;
        Py_DECREF(stream);
        Py_DECREF(protocol);
        if (status != 0) {
            return pl_none_unless_failed(status);
        }
    }
    return PyErr_Occurred()
               ? NULL
               : pl_call_attribute(state->base, state->names.write, args, count, keywords);
}

static int tls_traverse(tls *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->parts);
    return 0;
}

static void tls_dealloc(tls *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->parts);
    pl_object_free(self);
}

static PyObject *tls_new(PyTypeObject *type, PyObject *parts, PyObject *keywords)
{
    pl_state *state = PyType_GetModuleState(type);
    pl_io_state *io_state = state->parts[PL_PART_IO];
    if (PyTuple_GET_SIZE(parts) != PART_COUNT ||
        !Py_IS_TYPE(PyTuple_GET_ITEM(parts, STREAM), io_state->stream_type)) {
        return PyErr_Format(PyExc_TypeError, "expected a SocketTransport and 7 more arguments");
    }
    PyObject *engine_type = pl_import("_ssl", "_SSLSocket");
    bool is_known = engine_type == (PyObject *)Py_TYPE(PyTuple_GET_ITEM(parts, ENGINE));
    Py_XDECREF(engine_type);
    if (!is_known) {
        return engine_type ? PyErr_Format(PyExc_TypeError, "expected an _ssl._SSLSocket") : NULL;
    }
    tls *self = (tls *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->parts = Py_NewRef(parts);
        self->state = state->parts[PL_PART_TLS];
    }
    return (PyObject *)self;
}

static PyType_Spec spec = {
    .name = "pyloop._core.TlsShortcut",
    .basicsize = sizeof(tls),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_new, tls_new},
                             {Py_tp_traverse, tls_traverse},
                             {Py_tp_dealloc, tls_dealloc},
                             {0}},
};

int pl_tls_exec(PyObject *module)
{
    static PyMethodDef method = {"tls_write", PL_METHOD(tls_write), PL_FASTCALL_KEYWORDS, NULL};
    tls_state *state = pl_state_create(module, PL_PART_TLS, sizeof *state);
    bool done = state != NULL &&
                PL_SET(state->base, pl_import("asyncio.sslproto", "_SSLProtocolTransport")) &&
                pl_intern(&state->names, NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(state->inherited_write, PyObject_GetAttr(state->base, state->names.write)) &&
                pl_method_add(module, &method) == 0 &&
                PL_SET(state->type, pl_type_add(module, &spec, NULL));
    return done ? 0 : -1;
}
