/* The SocketTransport class: making it, and making and ending its instances. */
#include "io/stream.h"
#include "loop/watch.h"

static const char *activity(pl_stream *stream, pl_direction direction)
{
    pl_watch *watch = pl_watch_find(stream->loop, stream->fd);
    return watch != NULL && watch->handles[direction] != NULL ? "polling" : "idle";
}

static PyObject *stream_repr(pl_stream *stream)
{
    PL_LOCK(stream->loop);
    const char *state = !stream->is_open ? " closed" : stream->is_closing ? " closing" : "";
    if (!stream->is_open || stream->loop->closed) {
        return PyUnicode_FromFormat("<SocketTransport%s fd=%d>", state, stream->fd);
    }
    return PyUnicode_FromFormat("<SocketTransport%s fd=%d read=%s write=<%s, bufsize=%zu>>", state,
                                stream->fd, activity(stream, PL_READ), activity(stream, PL_WRITE),
                                stream->outbox.size);
}

static void stream_finalize(pl_stream *stream)
{
    PL_LOCK(stream->loop);
    if (!stream->is_open) {
        return;
    }
    PyObject *self = (PyObject *)stream, *pending = PyErr_GetRaisedException();
    if (PyErr_ResourceWarning(self, 1, "unclosed transport %R", self) < 0) {
        PyErr_WriteUnraisable(self);
    }
    if (pl_stream_release(stream) < 0) {
        PyErr_WriteUnraisable(self);
    }
    PyErr_SetRaisedException(pending);
}

#define OWNED(stream)                                                                              \
    {&(stream)->dict,       &(stream)->protocol,    &(stream)->shortcut, &(stream)->server,        \
     &(stream)->context,    &(stream)->extra,       &(stream)->socket,   &(stream)->error,         \
     &(stream)->on_drained, &(stream)->empty_waiter}

static int stream_traverse(pl_stream *stream, visitproc visit, void *arg)
{
    PyObject **fields[] = OWNED(stream);
    Py_VISIT(Py_TYPE(stream));
    Py_VISIT(stream->loop);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(fields); i++) {
        Py_VISIT(*fields[i]);
    }
    for (int i = 0; i < PL_INHERITED_SLOTS; i++) {
        Py_VISIT(stream->inherited[i]);
    }
    return 0;
}

static int stream_clear(pl_stream *stream)
{
    PyObject **fields[] = OWNED(stream);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(fields); i++) {
        Py_CLEAR(*fields[i]);
    }
    for (int i = 0; i < PL_INHERITED_SLOTS; i++) {
        Py_CLEAR(stream->inherited[i]);
    }
    return 0;
}

static void destroy(pl_stream *stream)
{
    PyObject_ClearWeakRefs((PyObject *)stream);
    stream_clear(stream);
    pl_outbox_clear(&stream->outbox);
    Py_DECREF(stream->io);
    Py_DECREF(stream->loop);
    pl_object_free(stream);
}

static void stream_dealloc(PyObject *self)
{
    if (((pl_stream *)self)->is_open && PyObject_CallFinalizerFromDealloc(self) < 0) {
        return;
    }
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, stream_dealloc);
    destroy((pl_stream *)self);
    Py_TRASHCAN_END;
}

static PyObject *open_stream(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    pl_loop *loop = pl_loop_argument(module, args, count, 7);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_io_state *state = pl_io_state_of(loop);
    PyObject *socket = args[1], *waiter = args[3], *extra = args[4], *server = args[5];
    if (!Py_IS_TYPE(socket, (PyTypeObject *)state->socket_type) ||
        (extra != Py_None && !PyDict_Check(extra))) {
        return PyErr_Format(PyExc_TypeError, "expected a socket.socket, and a dict or None");
    }
    pl_stream *stream =
        pl_stream_new(loop, pl_socket_fd(state, socket), pl_socket_family(state, socket), socket);
    if (stream == NULL) {
        return NULL;
    }
    stream->extra = extra == Py_None ? NULL : Py_NewRef(extra);
    stream->context = PyContext_CheckExact(args[6]) ? Py_NewRef(args[6]) : NULL;
    if (pl_stream_start(stream, args[2], server == Py_None ? NULL : server,
                        waiter == Py_None ? NULL : waiter) < 0) {
        Py_CLEAR(stream);
    }
    return (PyObject *)stream;
}

static PyObject *flush_writes(PyObject *module, PyObject *argument)
{
    pl_loop *loop = pl_loop_cast(PyModule_GetState(module), argument);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_io *io = (pl_io *)loop->parts[PL_PART_IO];
    if (io == NULL || io->holder_count == 0) {
        Py_RETURN_NONE;
    }
    if (loop != pl_loop_find_running()) { /* only its own thread may call a protocol */
        pl_hold_send(io->hold);
        Py_RETURN_NONE;
    }
    return pl_none_unless_failed(pl_io_flush(io));
}

static PyMemberDef members[] = {
    {"max_size", Py_T_PYSSIZET, offsetof(pl_stream, max_size), 0, NULL},
    {"_sock_fd", Py_T_INT, offsetof(pl_stream, fd), Py_READONLY, NULL},
    {"_paused", Py_T_BOOL, offsetof(pl_stream, is_paused), Py_READONLY, NULL},
    {"_referenced", Py_T_BOOL, offsetof(pl_stream, is_referenced), Py_READONLY, NULL},
    {"_protocol_paused", Py_T_BOOL, offsetof(pl_stream, is_protocol_paused), Py_READONLY, NULL},
    {"_high_water", Py_T_PYSSIZET, offsetof(pl_stream, high_water), Py_READONLY, NULL},
    {"_low_water", Py_T_PYSSIZET, offsetof(pl_stream, low_water), Py_READONLY, NULL},
    {"__dictoffset__", Py_T_PYSSIZET, offsetof(pl_stream, dict), Py_READONLY, NULL},
    {"__weaklistoffset__", Py_T_PYSSIZET, offsetof(pl_stream, weaklist), Py_READONLY, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "pyloop._core.SocketTransport",
    .basicsize = sizeof(pl_stream),
    .flags = PL_INTERNAL_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_traverse, stream_traverse},
                             {Py_tp_clear, stream_clear},
                             {Py_tp_finalize, stream_finalize},
                             {Py_tp_dealloc, stream_dealloc},
                             {Py_tp_repr, stream_repr},
                             {Py_tp_methods, pl_stream_methods},
                             {Py_tp_getset, pl_stream_attributes},
                             {Py_tp_members, members},
                             {0}},
};

static PyMethodDef functions[] = {
    {"open_stream", PL_METHOD(open_stream), METH_FASTCALL,
     "open_stream($module, loop, sock, protocol, waiter, extra, server, context, /)\n--\n\n"},
    {"flush_writes", flush_writes, METH_O,
     "flush_writes($module, loop, /)\n--\n\nSend the writes that a loop holds, from any thread."},
    {0},
};

static int add_capabilities(PyTypeObject *type)
{
    PyObject *modes = pl_import("asyncio.constants", "_SendfileMode");
    PyObject *mode = modes == NULL ? NULL : PyObject_GetAttrString(modes, "TRY_NATIVE");
    bool done = mode != NULL &&
                PyDict_SetItemString(type->tp_dict, "_sendfile_compatible", mode) == 0 &&
                PyDict_SetItemString(type->tp_dict, "_start_tls_compatible", Py_True) == 0;
    PyType_Modified(type);
    Py_XDECREF(mode);
    Py_XDECREF(modes);
    return done ? 0 : -1;
}

int pl_stream_exec(PyObject *module, pl_io_state *state)
{
    PyTypeObject *base = (PyTypeObject *)pl_import("asyncio.transports", "_FlowControlMixin");
    if (base == NULL) {
        return -1;
    }
    if (PyType_Check(base) && base->tp_dictoffset == 0 && base->tp_weaklistoffset == 0 &&
        (size_t)base->tp_basicsize <= offsetof(pl_stream, dict)) {
        state->stream_type = pl_type_add(module, &spec, (PyObject *)base);
    } else {
        PyErr_SetString(PyExc_ImportError,
                        "asyncio.Transport has a layout that pyloop does not know");
    }
    Py_DECREF(base);
    return state->stream_type == NULL || add_capabilities(state->stream_type) < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
