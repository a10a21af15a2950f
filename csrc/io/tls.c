/* The TLS shortcut's object, and what its reading and writing share. */
#include "io/tls.h"

/* No Python code may run on this thread before ssl takes the loan, or it could take it instead.
 * Python 3.11 can start a collection, and so finalizers, as it packs the call's arguments. */
static void start_loan(pl_tls *self, PyObject *bytes, Py_ssize_t start, Py_ssize_t size)
{
    bool holds_collector = PL_ALLOCATION_COLLECTS && PyGC_Disable();
    self->loan = (pl_tls_loan){bytes, start, size, PyThreadState_Get(), holds_collector};
}

static void end_loan(pl_tls *self)
{
    if (self->loan.holds_collector) {
        PyGC_Enable();
    }
    self->loan = (pl_tls_loan){0};
}

static Py_ssize_t call_with_loan(pl_tls *self, PyObject *method, PyObject *const *args,
                                 size_t count)
{
    PyObject *result = pl_loop_call(self->stream->loop, method, args, count);
    end_loan(self);
    Py_ssize_t used = result == NULL ? -1 : PyLong_AsSsize_t(result);
    Py_XDECREF(result);
    return used;
}

Py_ssize_t pl_tls_feed(pl_tls *self, PyObject *bytes, Py_ssize_t start, Py_ssize_t size)
{
    start_loan(self, bytes, start, size);
    return call_with_loan(self, self->feed, (PyObject *[]){self->incoming, (PyObject *)self}, 2);
}

Py_ssize_t pl_tls_decrypt(pl_tls *self, PyObject *bytes, Py_ssize_t start)
{
    PyObject *args[] = {self->engine, self->state->record_size, (PyObject *)self};
    start_loan(self, bytes, start, PL_TLS_RECORD_SIZE);
    return call_with_loan(self, self->decrypt, args, 3);
}

static int tls_get_buffer(pl_tls *self, Py_buffer *view, int flags)
{
    PL_LOCK(self->stream->loop);
    pl_tls_loan loan = self->loan;
    if (loan.thread != PyThreadState_Get()) {
        view->obj = NULL;
        PyErr_SetString(PyExc_BufferError, "this object's buffer is for pyloop's own use");
        return -1;
    }
    end_loan(self);
    return PyBuffer_FillInfo(view, loan.owner, PyBytes_AS_STRING(loan.owner) + loan.start,
                             loan.size, 0, flags);
}

int pl_tls_tell_protocol(pl_tls *self, PyObject *method, PyObject *argument)
{
    PyObject *args[] = {self->protocol, argument};
    return pl_discard(pl_loop_call_method(self->stream->loop, method, args, argument ? 2 : 1));
}

bool pl_tls_clear_if_try_again(pl_tls *self)
{
    bool matches = PyErr_ExceptionMatches(self->try_again);
    if (matches) {
        PyErr_Clear();
    }
    return matches;
}

PL_COLD int pl_tls_fail(pl_tls *self)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    pl_except caught = pl_except_begin();
    PyObject *args[] = {self->protocol, caught.error,
                        PyUnicode_FromString("Fatal error on SSL protocol")};
    PyObject *method = self->state->names._fatal_error;
    int status =
        args[2] ? pl_discard(pl_loop_call_method(self->stream->loop, method, args, 3)) : -1;
    Py_XDECREF(args[2]);
    pl_except_end(caught);
    return status;
}

#define EACH_OWNED(X)                                                                              \
    X(self->stream);                                                                               \
    X(self->protocol);                                                                             \
    X(self->fields);                                                                               \
    X(self->engine);                                                                               \
    X(self->incoming);                                                                             \
    X(self->outgoing);                                                                             \
    X(self->backlog);                                                                              \
    X(self->established);                                                                          \
    X(self->try_again);                                                                            \
    X(self->decrypt);                                                                              \
    X(self->encrypt);                                                                              \
    X(self->feed);                                                                                 \
    X(self->collect)

static int tls_traverse(pl_tls *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    EACH_OWNED(Py_VISIT);
    return 0;
}

static void tls_dealloc(pl_tls *self)
{
    PyObject_GC_UnTrack(self);
    EACH_OWNED(Py_XDECREF);
    pl_object_free(self);
}

/* Only ssl's own C types are trusted with our buffers, and to say truly how much they used. A
 * class written in Python can take their names and their places in the module, but is mutable. */
static bool check_type(PyObject *object, const char *name)
{
    PyTypeObject *type = Py_TYPE(object);
    bool matches =
        PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) && strcmp(type->tp_name, name) == 0;
    if (!matches) {
        PyErr_Format(PyExc_TypeError, "expected an %s", name);
    }
    return matches;
}

static PyObject *method_of(PyObject *object, PyObject *name)
{
    return PyObject_GetAttr((PyObject *)Py_TYPE(object), name);
}

static PyObject *tls_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    pl_state *all = PyType_GetModuleState(type);
    pl_tls_state *state = all->parts[PL_PART_TLS];
    PyObject *stream, *protocol, *engine, *incoming, *outgoing, *backlog, *established, *try_again;
    if (!PyArg_ParseTuple(args, "O!OOOOOOO", ((pl_io_state *)all->parts[PL_PART_IO])->stream_type,
                          &stream, &protocol, &engine, &incoming, &outgoing, &backlog, &established,
                          &try_again) ||
        !check_type(engine, "_ssl._SSLSocket") || !check_type(incoming, "_ssl.MemoryBIO") ||
        !check_type(outgoing, "_ssl.MemoryBIO")) {
        return NULL;
    }
    pl_tls *self = (pl_tls *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->state = state;
    self->stream = (pl_stream *)Py_NewRef(stream);
    self->protocol = Py_NewRef(protocol);
    self->engine = Py_NewRef(engine);
    self->incoming = Py_NewRef(incoming);
    self->outgoing = Py_NewRef(outgoing);
    self->backlog = Py_NewRef(backlog);
    self->established = Py_NewRef(established);
    self->try_again = Py_NewRef(try_again);
    bool done = PL_SET(self->fields, pl_shortcut_fields(protocol)) &&
                PL_SET(self->decrypt, method_of(engine, state->names.read)) &&
                PL_SET(self->encrypt, method_of(engine, state->names.write)) &&
                PL_SET(self->feed, method_of(incoming, state->names.write)) &&
                PL_SET(self->collect, method_of(outgoing, state->names.read));
    if (!done) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyType_Spec spec = {
    .name = "pyloop._core.TlsShortcut",
    .basicsize = sizeof(pl_tls),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_new, tls_new},
                             {Py_tp_traverse, tls_traverse},
                             {Py_tp_dealloc, tls_dealloc},
                             {Py_bf_getbuffer, tls_get_buffer},
                             {0}},
};

int pl_tls_exec(PyObject *module)
{
    static PyMethodDef method = {"tls_write", PL_METHOD(pl_tls_write), PL_FASTCALL_KEYWORDS, NULL};
    pl_tls_state *state = pl_state_create(module, PL_PART_TLS, sizeof *state);
    bool done = state != NULL &&
                PL_SET(state->base, pl_import("asyncio.sslproto", "_SSLProtocolTransport")) &&
                pl_intern(&state->names, PL_TLS_NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(state->inherited_write, PyObject_GetAttr(state->base, state->names.write)) &&
                PL_SET(state->record_size, PyLong_FromLong(PL_TLS_RECORD_SIZE)) &&
                pl_method_add(module, &method) == 0 &&
                PL_SET(state->type, pl_type_add(module, &spec, NULL));
    return done ? 0 : -1;
}
