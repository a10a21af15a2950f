/* The TLS shortcut's writing. */
#include "io/tls.h"

enum { SLICE_SIZE = 128 * 1024 }; /* encrypted at a time: a BIO never gives memory back */

static int leave_to_protocol(pl_tls *self, PyObject *data)
{
    /* asyncio's backlog keeps what it is given, and the caller may reuse its buffer. */
    PyObject *pieces = Py_BuildValue("(N)", PyBytes_FromObject(data));
    int status =
        pieces ? pl_tls_tell_protocol(self, self->state->names._write_appdata, pieces) : -1;
    Py_XDECREF(pieces);
    return status;
}

/* Encrypts and sends; returns how many bytes the engine took, or -1. */
static Py_ssize_t encrypt_slice(pl_tls *self, PyObject *slice)
{
    pl_loop *loop = self->stream->loop;
    PyObject *count = pl_loop_call(loop, self->encrypt, (PyObject *[]){self->engine, slice}, 2);
    if (count == NULL) {
        return pl_tls_clear_if_try_again(self) ? 0 : -1;
    }
    Py_ssize_t size = PyLong_AsSsize_t(count);
    Py_DECREF(count);
    PyObject *records = size < 0 ? NULL : pl_loop_call(loop, self->collect, &self->outgoing, 1);
    int status = records == NULL ? -1 : pl_stream_write(self->stream, records);
    Py_XDECREF(records);
    return status < 0 ? -1 : size;
}

static int write_plain(pl_tls *self, PyObject *data, Py_ssize_t size)
{
    PyObject *view = size > SLICE_SIZE ? PyMemoryView_FromObject(data) : Py_NewRef(data);
    Py_ssize_t done = view == NULL ? -1 : 0;
    while (done >= 0 && done < size && self->stream->lost_count == 0) {
        PyObject *slice = done == 0 && size <= SLICE_SIZE
                              ? Py_NewRef(view)
                              : PySequence_GetSlice(view, done, done + SLICE_SIZE);
        Py_ssize_t taken = slice == NULL ? -1 : encrypt_slice(self, slice);
        Py_XDECREF(slice);
        if (taken == 0) { /* a renegotiation is under way */
            slice = PySequence_GetSlice(view, done, size);
            taken = slice == NULL || leave_to_protocol(self, slice) < 0 ? -1 : size;
            Py_XDECREF(slice);
        }
        done = taken < 0 ? -1 : done + taken;
    }
    Py_XDECREF(view);
    return done < 0 ? pl_tls_fail(self) : 0;
}

/* Returns 1 if it wrote, and 0 to leave that to asyncio. */
static int write_if_plain(pl_tls_state *state, pl_stream *stream, PyObject *protocol,
                          PyObject *data)
{
    PL_LOCK(stream->loop);
    pl_tls *self = (pl_tls *)stream->shortcut;
    if (self == NULL || !Py_IS_TYPE(self, state->type) || self->protocol != protocol ||
        stream->lost_count > 0) {
        return 0;
    }
    Py_INCREF(self);
    bool is_flowing = pl_tls_is_established(self) &&
                      pl_tls_lacks(self, state->names._ssl_writing_paused) &&
                      pl_tls_lacks(self, state->names._app_writing_paused);
    int status = is_flowing ? PyObject_Not(self->backlog) : 0;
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

PL_HOT PyObject *pl_tls_write(PyObject *module, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords)
{
    pl_state *all = PyModule_GetState(module);
    pl_tls_state *state = all->parts[PL_PART_TLS];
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
    if (PyErr_Occurred()) {
        return NULL;
    }
    return count == 0 ? pl_call_attribute(state->base, state->names.write, args, count, keywords)
                      : PyObject_VectorcallMethod(state->names._write_slowly, args, (size_t)count,
                                                  keywords);
}
