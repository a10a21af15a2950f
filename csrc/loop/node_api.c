/* Node's scheduling calls. */
#include "loop/module.h"
#include "loop/node.h"
#include "loop/observer.h"
#include "loop/timeouts.h"

static const pl_op tick_op = {.queue = PL_QUEUE_TICK}, microtask_op = {.queue = PL_QUEUE_MICROTASK},
                   immediate_op = {.queue = PL_QUEUE_IMMEDIATE},
                   pending_op = {.queue = PL_QUEUE_PENDING}, close_op = {.queue = PL_QUEUE_CLOSE};

static pl_loop_state *shared_of(PyObject *module)
{
    return pl_state_part(module, PL_PART_LOOP);
}

/* Checks a call whose first argument is the callback, and returns the running loop. */
static pl_loop *loop_for(const char *function, PyObject *const *args, Py_ssize_t count)
{
    if (count < 1) {
        PyErr_Format(PyExc_TypeError, "%s() missing required argument 'callback'", function);
        return NULL;
    }
    return pl_check_callable(args[0], function) < 0 ? NULL : pl_loop_running(function);
}

static PyObject *enqueue(const char *function, size_t ring_offset, const pl_op *op,
                         PyObject *const *args, Py_ssize_t count)
{
    pl_loop *loop = loop_for(function, args, count);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_ring *ring = (pl_ring *)((char *)loop + ring_offset);
    return pl_none_unless_failed(pl_schedule(loop, ring, op, args[0], args + 1, count - 1, NULL));
}

PL_HOT static PyObject *next_tick(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return enqueue("next_tick", offsetof(pl_loop, ticks), &tick_op, args, count);
}

PL_HOT static PyObject *queue_microtask(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return enqueue("queue_microtask", offsetof(pl_loop, microtasks), &microtask_op, args, count);
}

static PyObject *queue_pending(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return enqueue("queue_pending", offsetof(pl_loop, pending), &pending_op, args, count);
}

static PyObject *queue_close(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return enqueue("queue_close", offsetof(pl_loop, closing), &close_op, args, count);
}

PL_HOT static PyObject *set_immediate(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    pl_loop *loop = loop_for("set_immediate", args, count);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_handle *handle = pl_handle_new(loop, loop->shared->immediate_type, &immediate_op, args[0],
                                      args + 1, count - 1, NULL);
    if (handle == NULL) {
        return NULL;
    }
    pl_observe_schedule(handle);
    if (pl_handle_enqueue(handle, &loop->immediates) < 0) {
        Py_DECREF(handle);
        return NULL;
    }
    pl_handle_set_active(handle, true);
    return (PyObject *)handle;
}

PL_HOT static PyObject *set_timer(const pl_signature *signature, bool repeats,
                                  PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    PyObject *values[2];
    if (pl_parse(signature, args, count, keywords, values) < 0) {
        return NULL;
    }
    pl_loop *loop = loop_for(signature->function, values, 1);
    if (loop == NULL) {
        return NULL;
    }
    int32_t delay_ms =
        values[1] ? pl_parse_delay_ms(loop->shared, signature->function, values[1]) : 1;
    if (delay_ms < 0) {
        return NULL;
    }
    PL_LOCK(loop);
    return (PyObject *)pl_timeout_start(loop, repeats, delay_ms, values[0], args + Py_MIN(count, 2),
                                        Py_MAX(count - 2, 0));
}

static PyObject *set_timeout(PyObject *module, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords)
{
    static const pl_signature signature = {"set_timeout", 2, 1, true, {"callback", "delay_ms"}};
    return set_timer(&signature, false, args, count, keywords);
}

static PyObject *set_interval(PyObject *module, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords)
{
    static const pl_signature signature = {"set_interval", 2, 1, true, {"callback", "delay_ms"}};
    return set_timer(&signature, true, args, count, keywords);
}

static PyObject *clear(PyObject *object, PyTypeObject *type)
{
    if (Py_IS_TYPE(object, type)) {
        PL_LOCK(((pl_handle *)object)->loop);
        pl_handle_cancel((pl_handle *)object);
    } else if (object != Py_None) {
        return PyErr_Format(PyExc_TypeError, "expected a %s or None, not %s", type->tp_name,
                            Py_TYPE(object)->tp_name);
    }
    Py_RETURN_NONE;
}

static PyObject *clear_timeout(PyObject *module, PyObject *timeout)
{
    if (!PyLong_CheckExact(timeout)) {
        return clear(timeout, shared_of(module)->timeout_type);
    }
    PyObject *found;
    pl_loop *loop = pl_loop_running("clear_timeout");
    if (loop == NULL || PyDict_GetItemRef(loop->timeouts_by_id, timeout, &found) < 0) {
        return NULL;
    }
    PyObject *result = clear(found ? found : Py_None, loop->shared->timeout_type);
    Py_XDECREF(found);
    return result;
}

static PyObject *clear_immediate(PyObject *module, PyObject *immediate)
{
    return clear(immediate, shared_of(module)->immediate_type);
}

static PyObject *running_loop(PyObject *module, PyObject *function)
{
    if (function == Py_None) {
        return pl_or_none(pl_loop_find_running());
    }
    const char *name = PyUnicode_AsUTF8(function);
    return name == NULL ? NULL : Py_XNewRef((PyObject *)pl_loop_running(name));
}

static PyMethodDef functions[] = {
    {"next_tick", PL_METHOD(next_tick), METH_FASTCALL,
     "next_tick($module, callback, /, *args)\n--\n\n"
     "Run callback(*args) straight after the current callback, before any microtask."},
    {"queue_microtask", PL_METHOD(queue_microtask), METH_FASTCALL,
     "queue_microtask($module, callback, /, *args)\n--\n\n"
     "Run callback(*args) after the current callback and its ticks."},
    {"set_immediate", PL_METHOD(set_immediate), METH_FASTCALL,
     "set_immediate($module, callback, /, *args)\n--\n\n"
     "Run callback(*args) in the next check phase."},
    {"set_timeout", PL_METHOD(set_timeout), PL_FASTCALL_KEYWORDS,
     "set_timeout($module, /, callback, delay_ms=1, *args)\n--\n\n"
     "Run callback(*args) in the timers phase, no sooner than delay_ms milliseconds from now."},
    {"set_interval", PL_METHOD(set_interval), PL_FASTCALL_KEYWORDS,
     "set_interval($module, /, callback, delay_ms=1, *args)\n--\n\n"
     "Run callback(*args) in the timers phase, delay_ms after each time it began."},
    {"clear_timeout", clear_timeout, METH_O,
     "clear_timeout($module, timeout, /)\n--\n\nCancel a Timeout, given itself or int() of it."},
    {"clear_interval", clear_timeout, METH_O,
     "clear_interval($module, timeout, /)\n--\n\nThe same as clear_timeout()."},
    {"clear_immediate", clear_immediate, METH_O,
     "clear_immediate($module, immediate, /)\n--\n\nCancel an Immediate."},
    {"queue_pending", PL_METHOD(queue_pending), METH_FASTCALL,
     "queue_pending($module, callback, /, *args)\n--\n\nRun it in the next pending phase."},
    {"queue_close", PL_METHOD(queue_close), METH_FASTCALL,
     "queue_close($module, callback, /, *args)\n--\n\nRun it in the next close phase."},
    {"running_loop", running_loop, METH_O,
     "running_loop($module, function, /)\n--\n\n"
     "This thread's running loop. With none, raises on behalf of the named function, or returns "
     "None if given None."},
    {0},
};

int pl_node_api_exec(PyObject *module, pl_loop_state *shared)
{
    bool done = pl_node_types_exec(module, shared) == 0 && pl_node_delay_exec(module, shared) == 0;
    return done ? PyModule_AddFunctions(module, functions) : -1;
}
