/* A handle is one piece of work for the dispatch function: a callable with its arguments and
 * context, or a native operation on an object. Every queue holds handles. */
#ifndef PL_HANDLE_H
#define PL_HANDLE_H

#include "loop/loop.h"

/* Where a callback came from, as observers report it. */
typedef enum {
    PL_QUEUE_MAIN,
    PL_QUEUE_READY,
    PL_QUEUE_IO,
    PL_QUEUE_POOL,
    PL_QUEUE_TIMER, /* call_later and call_at */
    PL_QUEUE_TIMEOUT,
    PL_QUEUE_INTERVAL,
    PL_QUEUE_IMMEDIATE,
    PL_QUEUE_TICK,
    PL_QUEUE_MICROTASK,
    PL_QUEUE_PENDING,
    PL_QUEUE_CLOSE,
} pl_queue;

/* A kind of handle. Every function is optional. */
typedef struct {
    pl_queue queue;
    /* Runs in place of calling `callback`, in the handle's context. It borrows `callback` and
     * the arguments, which outlive the call. Up to PL_INLINE_ARGS it can rely on their number and
     * on the first; a program can replace the others. An exception is reported as a callback's is.
     */
    int (*run)(pl_handle *handle, PyObject *callback, PyObject *const *args, size_t count);
    /* For a watcher: runs while the batch is being fixed, in place of joining it, and adds
     * handles of its own with pl_handle_enqueue(). Must not call users' code. */
    int (*collect)(pl_handle *handle);
    /* A new reference to the callable that users would recognise in a native operation. */
    PyObject *(*target)(pl_handle *handle);
    void (*on_cancel)(pl_handle *handle);
} pl_op;

enum { PL_INLINE_ARGS = 4, PL_ARGS_IN_TUPLE };

struct pl_handle {
    PyObject_HEAD
    /* Owned. These lie over the slots of asyncio's Handle, whose descriptors can still reach them,
     * so each may be any object or NULL. */
    PyObject *context; /* NULL stands for a new, empty one */
    PyObject *later_args[PL_INLINE_ARGS - 1];
    PyObject *all_args; /* a tuple, in place of the inline arguments when there are more */
    PyObject *source_traceback;
    PyObject *repr;
#if PL_WEAKLIST_IS_A_SLOT
    PyObject *weaklist;
#endif
    /* Owned, and as they were given until the handle is cancelled. The exception is a TimerHandle,
     * whose two further slots lie here, and which therefore has no native operation. */
    PyObject *callback;
    PyObject *args[1]; /* the first argument; `later_args` has the rest */

    pl_loop *loop; /* owned, and never NULL */
    const pl_op *op;
    uint32_t origin;   /* for the tracer; 0 in a new handle */
    uint8_t arg_count; /* of inline arguments, or PL_ARGS_IN_TUPLE */
    bool cancelled;
    bool is_running;
    bool is_tracked : 1; /* by the garbage collector */
    bool is_threadsafe : 1;
    bool is_active : 1;      /* waiting in a timer queue, a watch or among the immediates */
    bool is_referenced : 1;  /* while active, it keeps a script alive */
    bool is_placeholder : 1; /* for packed calls, which have its `op` and `arg_count` */
};

/* Returns a new, referenced handle of `type`, or of the plain type if that is NULL. A subtype's own
 * fields are zero, except a timer's. Without a context it takes a copy of the current one. Fails on
 * a closed loop.
 *
 * It is not yet tracked by the garbage collector: pl_handle_enqueue() sees to that, and any other
 * keeper calls pl_handle_track(). */
pl_handle *pl_handle_new(pl_loop *loop, PyTypeObject *type, const pl_op *op, PyObject *callback,
                         PyObject *const *args, Py_ssize_t count, PyObject *context);

/* The same with no call and no context, and even on a closed loop. */
pl_handle *pl_handle_new_blank(pl_loop *loop, PyTypeObject *type, const pl_op *op);

/* Adds a handle to one of the loop's rings, which takes a reference of its own. */
int pl_handle_enqueue(pl_handle *handle, pl_ring *ring);

/* Makes a plain handle, tells the observers and enqueues it. */
int pl_schedule(pl_loop *loop, pl_ring *ring, const pl_op *op, PyObject *callback,
                PyObject *const *args, Py_ssize_t count, PyObject *context);

/* Drops a reference, and keeps the handle for reuse if that was the last. */
void pl_handle_release(pl_handle *handle);
void pl_handle_cancel(pl_handle *handle);

/* New references: the callable that users would recognise (None once cancelled), and the context.
 */
PyObject *pl_handle_target(pl_handle *handle);
PyObject *pl_handle_context(pl_handle *handle);

void pl_handle_set_active(pl_handle *handle, bool is_active);
void pl_handle_set_referenced(pl_handle *handle, bool is_referenced);

/* Raises the TypeError for a `function` that was given something it cannot call. */
int pl_check_callable(PyObject *callback, const char *function);

/* An inline argument, borrowed. One that was deleted is None. */
static inline PyObject *pl_handle_arg(const pl_handle *handle, size_t index)
{
    PyObject *arg = index == 0 ? handle->args[0] : handle->later_args[index - 1];
    return arg != NULL ? arg : Py_None;
}

static inline bool pl_context_is_empty(PyObject *context)
{
    return PyContext_CheckExact(context) && PyContext_Type.tp_as_mapping->mp_length(context) == 0;
}

/* Whether a copy of the current context would be empty, and so need not be made. */
static inline bool pl_current_context_is_empty(void)
{
    PyObject *current = PyThreadState_Get()->context;
    return current == NULL || pl_context_is_empty(current);
}

static inline void pl_handle_track(pl_handle *handle)
{
    if (!handle->is_tracked) {
        handle->is_tracked = true;
        PyObject_GC_Track(handle);
    }
}

static inline void pl_handle_untrack(pl_handle *handle)
{
    if (handle->is_tracked) {
        handle->is_tracked = false;
        PyObject_GC_UnTrack(handle);
    }
}

static inline bool pl_handle_has_weak_references(pl_handle *handle)
{
    return *(PyObject **)((char *)handle + Py_TYPE(handle)->tp_weaklistoffset) != NULL;
}

/* For subtypes. */
int pl_handle_traverse(PyObject *self, visitproc visit, void *arg);
int pl_handle_clear(PyObject *self);
void pl_handle_dealloc(PyObject *self);

static inline bool pl_is_handle(PyObject *object)
{
    return Py_TYPE(object)->tp_traverse == pl_handle_traverse;
}

#define PL_HANDLE_SLOTS                                                                            \
    {Py_tp_traverse, pl_handle_traverse}, {Py_tp_clear, pl_handle_clear},                          \
    {                                                                                              \
        Py_tp_dealloc, pl_handle_dealloc                                                           \
    }

#endif
