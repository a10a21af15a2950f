/* The Promise class: creation, then(), catch(), finally_() and collection. */
#include "promise/internal.h"

static void clear_handlers(pl_promise *promise)
{
    Py_CLEAR(promise->on_value);
    Py_CLEAR(promise->on_error);
    Py_CLEAR(promise->context);
}

static int run_handler(pl_promise *derived, pl_promise *source, PyObject *handler)
{
    bool has_handler = (source->outcome == PL_REJECTED ? derived->on_error : derived->on_value);
    clear_handlers(derived);
    if (!has_handler || source->result == NULL) {
        return pl_promise_copy_outcome(derived, source);
    }
    PyObject *args[] = {NULL, source->result};
    return pl_promise_complete(derived, pl_loop_call(derived->loop, handler, args + 1,
                                                     1 | PY_VECTORCALL_ARGUMENTS_OFFSET));
}

/* Returns a new promise that reacts to `source`. */
static pl_promise *derive(pl_loop *loop, PyObject *source, PyObject *on_value, PyObject *on_error,
                          pl_react react)
{
    pl_promise *local = pl_promise_of(loop, source);
    pl_promise *derived = local == NULL ? NULL : pl_promise_new(loop);
    if (derived != NULL) {
        derived->on_value = Py_XNewRef(on_value);
        derived->on_error = Py_XNewRef(on_error);
        if (pl_promise_capture_context(derived) < 0 ||
            pl_promise_subscribe(local, derived, react) < 0) {
            Py_CLEAR(derived);
        }
    }
    Py_XDECREF(local);
    return derived;
}

/* Once what a finally_() callback returned has settled, the outcome from before it goes on. */
static int restore_outcome(pl_promise *link, pl_promise *cleanup, PyObject *unused)
{
    pl_promise *earlier = (pl_promise *)link->on_value;
    int status = pl_promise_copy_outcome(link, cleanup->outcome == PL_REJECTED ? cleanup : earlier);
    clear_handlers(link);
    return status;
}

static int run_finally(pl_promise *derived, pl_promise *source, PyObject *callback)
{
    pl_loop *loop = derived->loop;
    clear_handlers(derived);
    PyObject *result = pl_loop_call(loop, callback, NULL, 0);
    pl_promise *link =
        result == NULL ? NULL : derive(loop, result, (PyObject *)source, NULL, restore_outcome);
    Py_XDECREF(result);
    return pl_promise_complete(derived, (PyObject *)link);
}

/* A promise that has settled can be used from any loop, so handlers run on the caller's. */
static PyObject *chain(pl_promise *source, const char *method, PyObject *on_value,
                       PyObject *on_error, pl_react react)
{
    if ((on_value != NULL && pl_check_callable(on_value, method) < 0) ||
        (on_error != NULL && pl_check_callable(on_error, method) < 0)) {
        return NULL;
    }
    pl_loop *running = pl_loop_find_running(), *loop = running ? running : source->loop;
    PL_LOCK(loop);
    return (PyObject *)derive(loop, (PyObject *)source, on_value, on_error, react);
}

static PyObject *then(pl_promise *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    static const pl_signature signature = {"then", 2, 0, false, {"on_value", "on_error"}};
    PyObject *handlers[2] = {count == 1 ? args[0] : NULL, NULL};
    if ((count != 1 || keywords != NULL) &&
        pl_parse(&signature, args, count, keywords, handlers) < 0) {
        return NULL;
    }
    return chain(self, "then", handlers[0] == Py_None ? NULL : handlers[0],
                 handlers[1] == Py_None ? NULL : handlers[1], run_handler);
}

static PyObject *catch_error(pl_promise *self, PyObject *on_error)
{
    return chain(self, "catch", NULL, on_error, run_handler);
}

static PyObject *finally(pl_promise *self, PyObject *callback)
{
    return chain(self, "finally_", callback, NULL, run_finally);
}

/* Returns a new promise of the running loop, on which `start` has been performed. */
static PyObject *create(const char *function, pl_resolver_action start, PyObject *argument)
{
    pl_loop *loop = pl_loop_running(function);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    if (start == pl_promise_resolve) {
        return (PyObject *)pl_promise_of(loop, argument);
    }
    pl_promise *promise = pl_promise_new(loop);
    if (promise != NULL && start != NULL && start(promise, argument) < 0) {
        Py_CLEAR(promise);
    }
    return (PyObject *)promise;
}

static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"executor", NULL};
    PyObject *executor;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Promise", names, &executor) ||
        pl_check_callable(executor, "Promise") < 0) {
        return NULL;
    }
    return create("Promise", pl_promise_execute, executor);
}

static PyObject *resolved(PyObject *type, PyObject *const *args, Py_ssize_t count)
{
    static const pl_signature signature = {"Promise.resolve", 1, 0, false, {"value"}};
    PyObject *value;
    return pl_parse(&signature, args, count, NULL, &value) < 0
               ? NULL
               : create(signature.function, pl_promise_resolve, value ? value : Py_None);
}

static PyObject *rejected(PyObject *type, PyObject *reason)
{
    return create("Promise.reject", pl_promise_reject, reason);
}

static PyObject *with_resolvers(PyObject *type, PyObject *unused)
{
    PyObject *parts[3] = {create("Promise.with_resolvers", NULL, NULL)}, *all = NULL;
    pl_promise *promise = (pl_promise *)parts[0];
    parts[1] = parts[0] == NULL ? NULL : pl_resolver_new(promise, pl_promise_resolve);
    parts[2] = parts[1] == NULL ? NULL : pl_resolver_new(promise, pl_promise_reject);
    if (parts[2] != NULL) {
        all = PyStructSequence_New(pl_promise_shared(promise->loop)->resolvers_type);
    }
    for (int i = 0; i < 3; i++) {
        if (all != NULL) {
            PyStructSequence_SetItem(all, i, parts[i]);
        } else {
            Py_XDECREF(parts[i]);
        }
    }
    return all;
}

static PyObject *get_state(pl_promise *self, void *unused)
{
    pl_promise_state *shared = pl_promise_shared(self->loop);
    PyObject *names[] = {shared->names.pending, shared->names.fulfilled, shared->names.rejected};
    PL_LOCK(self->loop);
    return Py_NewRef(names[self->outcome]);
}

static PyObject *get_result(pl_promise *self)
{
    PL_LOCK(self->loop);
    return Py_XNewRef(self->result);
}

static PyObject *repr(pl_promise *self)
{
    PyObject *result = get_result(self);
    if (result == NULL) {
        return PyUnicode_FromString("<Promise pending>");
    }
    PyObject *state = get_state(self, NULL), *text = NULL;
    int is_nested = Py_ReprEnter((PyObject *)self);
    if (is_nested == 0) {
        text = PyUnicode_FromFormat("<Promise %U: %.200R>", state, result);
        Py_ReprLeave((PyObject *)self);
    } else if (is_nested > 0) {
        text = PyUnicode_FromString("...");
    }
    Py_DECREF(state);
    Py_DECREF(result);
    return text;
}

static int traverse(pl_promise *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->loop);
    Py_VISIT(self->result);
    Py_VISIT(self->traceback);
    Py_VISIT(self->first);
    Py_VISIT(self->next);
    Py_VISIT(self->on_value);
    Py_VISIT(self->on_error);
    Py_VISIT(self->context);
    return 0;
}

/* `next` is left to the source, whose list it is. */
static int clear(pl_promise *self)
{
    if (self->first != NULL) {
        pl_promise_drop_reactions(self);
    }
    clear_handlers(self);
    Py_CLEAR(self->result);
    Py_CLEAR(self->traceback);
    return 0;
}

static void destroy(pl_promise *self)
{
    if (self->weaklist != NULL) {
        PyObject_ClearWeakRefs((PyObject *)self);
    }
    clear(self);
    pl_promise_free(self);
}

static void dealloc(PyObject *object)
{
    pl_promise *self = (pl_promise *)object;
    PyObject_GC_UnTrack(self);
    if (self->outcome == PL_FULFILLED && self->first == NULL && self->result != NULL &&
        !PyType_IS_GC(Py_TYPE(self->result))) {
        destroy(self); /* it leads to no other promise */
        return;
    }
    Py_TRASHCAN_BEGIN(self, dealloc);
    destroy(self);
    Py_TRASHCAN_END;
}

static PyMethodDef methods[] = {
    {"then", PL_METHOD(then), PL_FASTCALL_KEYWORDS,
     "then($self, /, on_value=None, on_error=None)\n--\n\n"
     "Call one of the handlers as a microtask once this has settled; return a Promise of its "
     "result."},
    {"catch", PL_METHOD(catch_error), METH_O,
     "catch($self, on_error, /)\n--\n\nThe same as then(None, on_error)."},
    {"finally_", PL_METHOD(finally), METH_O,
     "finally_($self, callback, /)\n--\n\n"
     "Call callback() once this has settled, and pass the outcome on unless that fails."},
    {"resolve", PL_METHOD(resolved), METH_FASTCALL | METH_CLASS,
     "resolve($type, value=None, /)\n--\n\n"
     "A Promise of the value. It follows a Promise, thenable, Future or coroutine."},
    {"reject", rejected, METH_O | METH_CLASS,
     "reject($type, reason, /)\n--\n\nA Promise that is rejected with the reason."},
    {"with_resolvers", with_resolvers, METH_NOARGS | METH_CLASS,
     "with_resolvers($type, /)\n--\n\nA pending Promise, with its resolve and reject functions."},
    {"all", pl_promise_all, METH_O | METH_CLASS,
     "all($type, items, /)\n--\n\nA Promise of the list of values, or of the first rejection."},
    {"all_settled", pl_promise_all_settled, METH_O | METH_CLASS,
     "all_settled($type, items, /)\n--\n\nA Promise of the list of outcomes."},
    {"any", pl_promise_any, METH_O | METH_CLASS,
     "any($type, items, /)\n--\n\nA Promise of the first value, or else of an AggregateError."},
    {"race", pl_promise_race, METH_O | METH_CLASS,
     "race($type, items, /)\n--\n\nA Promise of the first outcome."},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, "See PEP 585."},
    {0},
};

static PyMemberDef members[] = {
    {"__weaklistoffset__", Py_T_PYSSIZET, offsetof(pl_promise, weaklist), Py_READONLY, NULL},
    {0},
};

static PyGetSetDef getters[] = {
    {"state", (getter)get_state, NULL, "'pending', 'fulfilled' or 'rejected'.", NULL},
    {0},
};

PyType_Spec pl_promise_spec = {
    .name = "pyloop.Promise",
    .basicsize = sizeof(pl_promise),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_new, construct},
                             {Py_tp_traverse, traverse},
                             {Py_tp_clear, clear},
                             {Py_tp_dealloc, dealloc},
                             {Py_tp_repr, repr},
                             {Py_am_await, pl_promise_await},
                             {Py_tp_methods, methods},
                             {Py_tp_members, members},
                             {Py_tp_getset, getters},
                             {Py_tp_doc, "Promise(executor)\n--\n\n"
                                         "JavaScript's promise. executor(resolve, reject) is "
                                         "called at once."},
                             {0}},
};
