/* The life of a handle: creation, queueing, cancellation, reuse and collection.
 *
 * While a loop runs it is reachable, and so is everything in its rings. Handles there are hidden
 * from the garbage collector, which would otherwise scan a burst of them again and again. */
#include "loop/handle.h"
#include "loop/observer.h"

static PyObject *copy_current_context(bool *failed)
{
    if (pl_current_context_is_empty()) {
        return NULL;
    }
    PyObject *copy = PyContext_CopyCurrent();
    *failed = copy == NULL;
    return copy;
}

/* Where blank handles of a type are kept, if anywhere. The first two types have one layout. */
static pl_spares *spares_of(pl_loop *loop, PyTypeObject *type)
{
    if (type == loop->shared->handle_type || type == loop->shared->immediate_type) {
        return &loop->spare_handles;
    }
    return type == loop->shared->timer_type ? &loop->spare_timers : NULL;
}

static pl_handle *take_spare(pl_spares *spares, PyTypeObject *type)
{
    pl_handle *handle = spares->handles[--spares->count];
    PyTypeObject *previous = Py_TYPE(handle);
    if (previous != type) {
        Py_SET_TYPE(handle, (PyTypeObject *)Py_NewRef(type));
        Py_DECREF(previous);
    }
    return handle;
}

static pl_handle *allocate(pl_loop *loop, PyTypeObject *type)
{
    pl_spares *spares = spares_of(loop, type);
    if (spares != NULL && spares->count > 0) {
        return take_spare(spares, type);
    }
    pl_handle *handle = PyObject_GC_New(pl_handle, type);
    if (handle != NULL) {
        memset(&handle->context, 0, sizeof *handle - offsetof(pl_handle, context));
        if (spares == NULL) {
            memset(handle + 1, 0, (size_t)type->tp_basicsize - sizeof *handle);
        }
    }
    return handle;
}

pl_handle *pl_handle_new_blank(pl_loop *loop, PyTypeObject *type, const pl_op *op)
{
    pl_handle *handle = allocate(loop, type != NULL ? type : loop->shared->handle_type);
    if (handle != NULL) {
        handle->loop = (pl_loop *)Py_NewRef(loop);
        handle->op = op;
        handle->is_referenced = true;
    }
    return handle;
}

pl_handle *pl_handle_new(pl_loop *loop, PyTypeObject *type, const pl_op *op, PyObject *callback,
                         PyObject *const *args, Py_ssize_t count, PyObject *context)
{
    pl_handle *handle = pl_handle_new_blank(loop, type, op);
    if (handle == NULL) {
        return NULL;
    }
    bool failed = false;
    handle->callback = Py_NewRef(callback);
    handle->context = context != NULL ? Py_NewRef(context) : copy_current_context(&failed);
    if (count <= PL_INLINE_ARGS) {
        handle->arg_count = (uint8_t)count;
        if (count > 0) {
            handle->args[0] = Py_NewRef(args[0]);
            for (Py_ssize_t i = 1; i < count; i++) {
                handle->later_args[i - 1] = Py_NewRef(args[i]);
            }
        }
    } else if (!failed) {
        handle->arg_count = PL_ARGS_IN_TUPLE;
        handle->all_args = PyTuple_New(count);
        failed = handle->all_args == NULL;
        for (Py_ssize_t i = 0; !failed && i < count; i++) {
            PyTuple_SET_ITEM(handle->all_args, i, Py_NewRef(args[i]));
        }
    }
    /* Checked last, because an allocation can run a finalizer that closes the loop. */
    if (failed || pl_loop_check_open(loop) < 0) {
        Py_DECREF(handle);
        return NULL;
    }
    return handle;
}

int pl_handle_enqueue(pl_handle *handle, pl_ring *ring)
{
    if (pl_loop_check_open(handle->loop) < 0 || pl_ring_push(ring, handle) < 0) {
        return -1;
    }
    Py_INCREF(handle);
    if (handle->loop->thread == 0) {
        pl_handle_track(handle);
    }
    return 0;
}

int pl_schedule(pl_loop *loop, pl_ring *ring, const pl_op *op, PyObject *callback,
                PyObject *const *args, Py_ssize_t count, PyObject *context)
{
    pl_handle *handle = pl_handle_new(loop, NULL, op, callback, args, count, context);
    if (handle == NULL) {
        return -1;
    }
    pl_observe_schedule(handle);
    int status = pl_handle_enqueue(handle, ring);
    Py_DECREF(handle);
    return status;
}

static void clear_call(pl_handle *handle)
{
    static_assert(PL_INLINE_ARGS == 4, "each is cleared by name, which is quicker than a loop");
    Py_CLEAR(handle->callback);
    Py_CLEAR(handle->args[0]);
    Py_CLEAR(handle->later_args[0]);
    Py_CLEAR(handle->later_args[1]);
    Py_CLEAR(handle->later_args[2]);
    Py_CLEAR(handle->all_args);
}

int pl_handle_clear(PyObject *self)
{
    pl_handle *handle = (pl_handle *)self;
    clear_call(handle);
    Py_CLEAR(handle->context);
    Py_CLEAR(handle->source_traceback);
    Py_CLEAR(handle->repr);
    return 0;
}

void pl_handle_release(pl_handle *handle)
{
    pl_loop *loop = handle->loop;
    if (!pl_is_unshared((PyObject *)handle)) {
        pl_handle_track(handle);
    } else if (!handle->is_tracked && !loop->closed && !pl_handle_has_weak_references(handle)) {
        pl_spares *spares = spares_of(loop, Py_TYPE(handle));
        if (spares != NULL) {
            pl_handle_clear((PyObject *)handle);
        }
        if (spares != NULL && spares->count < PL_SPARE_HANDLES && !loop->closed) {
            memset(&handle->loop, 0, sizeof *handle - offsetof(pl_handle, loop));
            spares->handles[spares->count++] = handle;
            Py_DECREF(loop);
            return;
        }
    }
    int depth = pl_lock_suspend(&loop->lock);
    Py_DECREF(handle);
    pl_lock_resume(&loop->lock, depth);
}

void pl_handle_cancel(pl_handle *handle)
{
    if (handle->cancelled) {
        return;
    }
    Py_INCREF(handle);
    handle->cancelled = true;
    if (handle->op->on_cancel != NULL) {
        handle->op->on_cancel(handle);
    }
    pl_handle_set_active(handle, false);
    pl_observe_cancel(handle);
    clear_call(handle);
    Py_DECREF(handle);
}

PyObject *pl_handle_target(pl_handle *handle)
{
    if (handle->callback != NULL && handle->op->target != NULL) {
        return handle->op->target(handle);
    }
    return pl_or_none(handle->callback);
}

PyObject *pl_handle_context(pl_handle *handle)
{
    if (handle->context == NULL) {
        PyObject *context = PyContext_New();
        Py_XSETREF(handle->context, context);
    }
    return Py_XNewRef(handle->context);
}

static void count_reference(pl_handle *handle, Py_ssize_t change)
{
    if (handle->is_active && handle->is_referenced) {
        handle->loop->references += change;
        if (handle->op->queue == PL_QUEUE_IMMEDIATE) {
            handle->loop->immediate_references += change;
        }
    }
}

void pl_handle_set_active(pl_handle *handle, bool is_active)
{
    count_reference(handle, -1);
    handle->is_active = is_active;
    count_reference(handle, 1);
}

void pl_handle_set_referenced(pl_handle *handle, bool is_referenced)
{
    count_reference(handle, -1);
    handle->is_referenced = is_referenced;
    count_reference(handle, 1);
}

PL_NOINLINE int pl_check_callable(PyObject *callback, const char *function)
{
    if (Py_TYPE(callback)->tp_call != NULL) {
        return 0;
    }
    if (PyCoro_CheckExact(callback)) {
        PyErr_Format(PyExc_TypeError, "coroutines cannot be used with %s()", function);
    } else {
        PyErr_Format(PyExc_TypeError, "a callable object was expected by %s(), got %R", function,
                     callback);
    }
    return -1;
}

int pl_handle_traverse(PyObject *self, visitproc visit, void *arg)
{
    pl_handle *handle = (pl_handle *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(handle->callback);
    Py_VISIT(handle->context);
    Py_VISIT(handle->args[0]);
    for (int i = 0; i < PL_INLINE_ARGS - 1; i++) {
        Py_VISIT(handle->later_args[i]);
    }
    Py_VISIT(handle->all_args);
    Py_VISIT(handle->source_traceback);
    Py_VISIT(handle->repr);
    Py_VISIT(handle->loop);
    return 0;
}

static void destroy(pl_handle *handle)
{
    PyTypeObject *type = Py_TYPE(handle);
    PyObject_ClearWeakRefs((PyObject *)handle);
    pl_handle_clear((PyObject *)handle);
    Py_XDECREF(handle->loop); /* a spare one has none */
    PyObject_GC_Del(handle);
    Py_DECREF(type);
}

void pl_handle_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    /* A chain of handles, each an argument of the next, must not overflow the stack. */
    Py_TRASHCAN_BEGIN(self, pl_handle_dealloc);
    destroy((pl_handle *)self);
    Py_TRASHCAN_END;
}
