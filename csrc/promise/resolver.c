/* The resolve and reject functions that users are given. Any thread may call them. */
#include "promise/internal.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    pl_promise *promise; /* owned, and never NULL: clearing the promise breaks any cycle */
    pl_resolver_action action;
    uint32_t pair;
} resolver;

static PyObject *call(PyObject *self, PyObject *const *args, size_t flags, PyObject *keywords)
{
    resolver *function = (resolver *)self;
    pl_promise *promise = function->promise;
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    if (count > 1 || (keywords != NULL && PyTuple_GET_SIZE(keywords) > 0)) {
        return PyErr_Format(PyExc_TypeError,
                            "resolve() and reject() take at most one argument, by position");
    }
    PL_LOCK(promise->loop);
    if (function->pair != promise->number) {
        Py_RETURN_NONE;
    }
    promise->number++;
    return pl_none_unless_failed(function->action(promise, count > 0 ? args[0] : Py_None));
}

PyObject *pl_resolver_new(pl_promise *promise, pl_resolver_action action)
{
    resolver *function = PyObject_GC_New(resolver, pl_promise_shared(promise->loop)->resolver_type);
    if (function != NULL) {
        function->vectorcall = call;
        function->promise = (pl_promise *)Py_NewRef(promise);
        function->action = action;
        function->pair = promise->number;
        PyObject_GC_Track(function);
    }
    return (PyObject *)function;
}

int pl_resolver_follow(pl_promise *promise, PyObject *future, pl_resolver_action action)
{
    pl_loop *loop = promise->loop;
    PyObject *args[] = {future, pl_resolver_new(promise, action)};
    if (args[1] == NULL) {
        return -1;
    }
    PyObject *name = pl_promise_shared(loop)->names.add_done_callback;
    uint32_t pair = promise->number;
    int status = pl_discard(pl_loop_call_method(loop, name, args, 2));
    if (status < 0 && promise->number != pair) {
        PyErr_WriteUnraisable(future); /* it has called back, so the promise has moved on */
        status = 0;
    } else if (status < 0) {
        promise->number++; /* the caller moves on, so a later call must do nothing */
    }
    Py_DECREF(args[1]);
    return status;
}

static PyObject *get_name(resolver *function, void *unused)
{
    return PyUnicode_FromString(function->action == pl_promise_reject ? "reject" : "resolve");
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((resolver *)self)->promise);
    return 0;
}

static void dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(((resolver *)self)->promise);
    pl_object_free(self);
}

static PyMemberDef members[] = {
    {"__vectorcalloffset__", Py_T_PYSSIZET, offsetof(resolver, vectorcall), Py_READONLY, NULL},
    {0},
};

static PyGetSetDef getters[] = {{"__name__", (getter)get_name, NULL, NULL, NULL}, {0}};

PyType_Spec pl_resolver_spec = {
    .name = "pyloop._core.Resolver",
    .basicsize = sizeof(resolver),
    .flags = PL_INTERNAL_FLAGS | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = (PyType_Slot[]){{Py_tp_traverse, traverse},
                             {Py_tp_dealloc, dealloc},
                             {Py_tp_call, PyVectorcall_Call},
                             {Py_tp_members, members},
                             {Py_tp_getset, getters},
                             {0}},
};
