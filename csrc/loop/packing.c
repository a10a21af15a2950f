#include "loop/packing.h"

enum {
    BEFORE_ARGS = 2
}; /* a packed call is its callback, its context or None, and its arguments */

static bool is_packable(pl_handle *handle, const pl_op *op)
{
    return handle->op == op && pl_is_unshared((PyObject *)handle) && !handle->is_placeholder &&
           Py_IS_TYPE(handle, handle->loop->shared->handle_type) && handle->callback != NULL &&
           handle->context != Py_None && handle->arg_count != PL_ARGS_IN_TUPLE &&
           handle->source_traceback == NULL && handle->origin == 0 && handle->is_referenced &&
           !handle->cancelled && !pl_handle_has_weak_references(handle);
}

static PyObject **arg_slot(pl_handle *handle, size_t index)
{
    return index == 0 ? &handle->args[0] : &handle->later_args[index - 1];
}

static void move_out(pl_ring *packed, PyObject **slot)
{
    pl_ring_push_reserved(packed, *slot != NULL ? *slot : Py_NewRef(Py_None));
    *slot = NULL;
}

PL_HOT PL_NOINLINE int pl_pack_last_now(pl_loop *loop, const pl_op *op)
{
    pl_ring *ready = &loop->ready, *packed = &loop->packed;
    pl_handle *last = pl_ring_at(ready, ready->size - 1);
    if (!is_packable(last, op)) {
        return 0;
    }
    if (pl_ring_reserve_many(packed, BEFORE_ARGS + last->arg_count) < 0) {
        return -1;
    }
    move_out(packed, &last->callback);
    move_out(packed, &last->context);
    for (size_t i = 0; i < last->arg_count; i++) {
        move_out(packed, arg_slot(last, i));
    }
    pl_handle *before = pl_ring_at(ready, ready->size - 2);
    if (before->is_placeholder && before->op == op && before->arg_count == last->arg_count &&
        before->is_threadsafe == last->is_threadsafe) {
        pl_ring_set(ready, ready->size - 1, Py_NewRef(before));
        pl_handle_untrack(last);
        pl_handle_release(last);
    } else {
        last->is_placeholder = true;
    }
    return 0;
}

/* Runs no Python code, which could change the queue. */
static pl_handle *unpack(pl_loop *loop, const pl_handle *placeholder)
{
    pl_ring *packed = &loop->packed;
    if (packed->size < (size_t)BEFORE_ARGS + placeholder->arg_count) {
        PyErr_SetString(PyExc_RuntimeError, "a placeholder was queued without its call");
        return NULL;
    }
    bool holds_collector = PL_ALLOCATION_COLLECTS && PyGC_Disable();
    pl_handle *handle = pl_handle_new_blank(loop, NULL, placeholder->op);
    if (holds_collector) {
        PyGC_Enable();
    }
    if (handle == NULL) {
        return NULL;
    }
    handle->arg_count = placeholder->arg_count;
    handle->is_threadsafe = placeholder->is_threadsafe;
    handle->callback = pl_ring_pop(packed);
    handle->context = pl_ring_pop(packed);
    if (handle->context == Py_None) {
        Py_CLEAR(handle->context);
    }
    for (size_t i = 0; i < handle->arg_count; i++) {
        *arg_slot(handle, i) = pl_ring_pop(packed);
    }
    return handle;
}

PL_HOT PL_NOINLINE int pl_unpack(pl_loop *loop, size_t index)
{
    pl_handle *placeholder = pl_ring_at(&loop->ready, index), *handle = unpack(loop, placeholder);
    if (handle == NULL) {
        return -1;
    }
    pl_ring_set(&loop->ready, index, handle);
    if (loop->thread == 0) {
        pl_handle_track(handle);
    }
    Py_DECREF(placeholder);
    return 0;
}

int pl_unpack_all(pl_loop *loop)
{
    for (size_t at = 0; loop->packed.size > 0 && at < loop->ready.size; at++) {
        if (((pl_handle *)pl_ring_at(&loop->ready, at))->is_placeholder &&
            pl_unpack(loop, at) < 0) {
            return -1;
        }
    }
    return 0;
}
