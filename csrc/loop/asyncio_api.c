/* asyncio's scheduling calls. */
#include "loop/module.h"
#include "loop/observer.h"
#include "loop/packing.h"
#include "loop/schedule.h"
#include "loop/timers.h"

static const pl_op ready_op = {.queue = PL_QUEUE_READY};

PyObject *pl_loop_call_inherited(pl_loop *loop, PyObject *name, PyObject *const *args,
                                 Py_ssize_t count, PyObject *keywords)
{
    PyObject *function = PyObject_GetAttr(loop->shared->base_loop_type, name);
    PyObject *method = function == NULL ? NULL : PyMethod_New(function, (PyObject *)loop);
    int depth = pl_lock_suspend(&loop->lock);
    PyObject *result = method == NULL ? NULL : PyObject_Vectorcall(method, args, count, keywords);
    pl_lock_resume(&loop->lock, depth);
    Py_XDECREF(method);
    Py_XDECREF(function);
    return result;
}

typedef struct {
    PyObject *time, *callback, *context; /* borrowed; the context may be NULL */
    PyObject *const *args;
    Py_ssize_t count;
} request;

static bool is_context_keyword(PyObject *keywords)
{
    PyObject *name = PyTuple_GET_ITEM(keywords, 0);
    return PyTuple_GET_SIZE(keywords) == 1 && PyUnicode_IS_ASCII(name) &&
           PyUnicode_GET_LENGTH(name) == 7 && memcmp(PyUnicode_DATA(name), "context", 7) == 0;
}

/* A future schedules its callbacks through us. Refusing one would lose the others, so that mistake
 * is reported when it runs, as on asyncio. */
static bool is_from_future(const request *call)
{
    return call->context != NULL && call->count == 1 &&
           PyObject_HasAttrString(call->args[0], "_asyncio_future_blocking");
}

static inline int parse(pl_loop *loop, const pl_signature *signature, PyObject *const *args,
                        Py_ssize_t count, PyObject *keywords, request *call)
{
    int leading = signature->positional;
    PyObject *values[3];
    PyObject *const *found = args;
    if (count >= leading && (keywords == NULL || is_context_keyword(keywords))) {
        call->context = keywords == NULL ? NULL : args[count];
    } else if (pl_parse(signature, args, count, keywords, values) == 0) {
        found = values;
        call->context = values[leading];
    } else {
        return -1;
    }
    call->context = call->context == Py_None ? NULL : call->context;
    call->time = found[0];
    call->callback = found[leading - 1];
    call->args = args + Py_MIN(count, leading);
    call->count = Py_MAX(count - leading, 0);
    if (Py_TYPE(call->callback)->tp_call == NULL && !is_from_future(call)) {
        return pl_check_callable(call->callback, signature->function);
    }
    return 0;
}

/* In debug mode, checks the thread and the callback, and notes where the call came from. */
static int prepare_debug(pl_handle *handle, const char *function)
{
    pl_loop *loop = handle->loop;
    if (!loop->debug) {
        return 0;
    }
    pl_handle_track(handle);
    PyObject *args[] = {(PyObject *)loop, (PyObject *)handle, PyUnicode_FromString(function)};
    if (args[2] == NULL) {
        return -1;
    }
    int status = pl_discard(pl_loop_call_method(loop, loop->shared->names._prepare_debug, args, 3));
    Py_DECREF(args[2]);
    return status;
}

static inline pl_handle *schedule_ready(pl_loop *loop, const pl_signature *signature,
                                        PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    request call;
    if (parse(loop, signature, args, count, keywords, &call) < 0 ||
        pl_pack_last(loop, &ready_op) < 0) {
        return NULL;
    }
    pl_handle *handle =
        pl_handle_new(loop, NULL, &ready_op, call.callback, call.args, call.count, call.context);
    if (handle == NULL) {
        return NULL;
    }
    if (prepare_debug(handle, signature->function) == 0) {
        pl_observe_schedule(handle);
        if (pl_handle_enqueue(handle, &loop->ready) == 0) {
            return handle;
        }
    }
    Py_DECREF(handle);
    return NULL;
}

PL_HOT PyObject *pl_loop_call_soon(pl_loop *loop, PyObject *const *args, Py_ssize_t count,
                                   PyObject *keywords)
{
    static const pl_signature signature = {"call_soon", 1, 1, true, {"callback", "context"}};
    PL_LOCK(loop);
    return (PyObject *)schedule_ready(loop, &signature, args, count, keywords);
}

PL_HOT PyObject *pl_loop_call_soon_threadsafe(pl_loop *loop, PyObject *const *args,
                                              Py_ssize_t count, PyObject *keywords)
{
    static const pl_signature signature = {
        "call_soon_threadsafe", 1, 1, true, {"callback", "context"}};
    PL_LOCK(loop);
    pl_handle *handle = schedule_ready(loop, &signature, args, count, keywords);
    if (handle != NULL) {
        handle->is_threadsafe = true;
        pl_loop_wake(loop);
    }
    return (PyObject *)handle;
}

static int parse_seconds(const pl_signature *signature, PyObject *time, double *seconds)
{
    *seconds = PyFloat_AsDouble(time);
    if (*seconds != -1 || !PyErr_Occurred()) {
        return 0;
    }
    if (time == Py_None) {
        PyErr_SetString(PyExc_TypeError, strcmp(signature->names[0], "delay") == 0
                                             ? "delay must not be None"
                                             : "when cannot be None");
    } else if (PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Format(PyExc_TypeError, "%s() needs a number of seconds for '%s', not %s",
                     signature->function, signature->names[0], Py_TYPE(time)->tp_name);
    }
    return -1;
}

PL_HOT static PyObject *schedule_timer(pl_loop *loop, const pl_signature *signature,
                                       bool is_relative, PyObject *const *args, Py_ssize_t count,
                                       PyObject *keywords)
{
    PL_LOCK(loop);
    request call;
    double seconds, now = 0;
    if (parse(loop, signature, args, count, keywords, &call) < 0 ||
        parse_seconds(signature, call.time, &seconds) < 0 ||
        (is_relative && pl_timers_now(loop, &now) < 0)) {
        return NULL;
    }
    pl_handle *timer =
        pl_timer_new(loop, now + seconds, call.callback, call.args, call.count, call.context);
    if (timer != NULL) {
        ((pl_timer *)timer)->is_whole = !is_relative && PyLong_Check(call.time);
    }
    if (timer != NULL && (prepare_debug(timer, "call_at") < 0 || pl_timer_start(timer) < 0)) {
        Py_CLEAR(timer);
    }
    return (PyObject *)timer;
}

PyObject *pl_loop_call_later(pl_loop *loop, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords)
{
    static const pl_signature signature = {
        "call_later", 2, 2, true, {"delay", "callback", "context"}};
    PL_LOCK(loop);
    if (loop->has_custom_call_at) {
        return pl_loop_call_inherited(loop, loop->shared->names.call_later, args, count, keywords);
    }
    return schedule_timer(loop, &signature, true, args, count, keywords);
}

PyObject *pl_loop_call_at(pl_loop *loop, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords)
{
    static const pl_signature signature = {"call_at", 2, 2, true, {"when", "callback", "context"}};
    return schedule_timer(loop, &signature, false, args, count, keywords);
}

int pl_call_soon(pl_loop *loop, PyObject *callback, PyObject *const *args, Py_ssize_t count,
                 PyObject *context)
{
    return pl_schedule(loop, &loop->ready, &ready_op, callback, args, count, context);
}
