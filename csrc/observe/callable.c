#include "observe/callable.h"

enum { DEEPEST_WRAPPING = 16, STABLE_REFERENCES = 4 };

typedef struct {
    PyTypeObject *type;
    PyObject *found;
    int left;
} search;

static int visit(PyObject *object, void *argument)
{
    search *wanted = argument;
    if (PyObject_TypeCheck(object, wanted->type)) {
        wanted->found = object;
    }
    return wanted->found != NULL || --wanted->left == 0;
}

/* The first of an object's leading references to have this type, or NULL. asyncio's tasks and
 * coroutines have private layouts, and this reads them without running code. */
static PyObject *find(PyObject *object, PyTypeObject *layout, PyTypeObject *type)
{
    search wanted = {.type = type, .left = STABLE_REFERENCES};
    layout->tp_traverse(object, visit, &wanted);
    return wanted.found;
}

/* A class written in Python may take any name, so the name of one proves nothing. */
static const char *native_type_name(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    return PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) ? type->tp_name : "";
}

/* What a functools.partial calls, or NULL for anything else. */
static PyObject *partial_function(PyObject *object)
{
    if (strcmp(native_type_name(object), "functools.partial") != 0) {
        return NULL;
    }
    for (PyMemberDef *member = Py_TYPE(object)->tp_members; member && member->name; member++) {
        if (strcmp(member->name, "func") == 0) {
            return *(PyObject **)((char *)object + member->offset);
        }
    }
    return NULL;
}

PyObject *pl_callable_unwrap(PyObject *callback)
{
    for (int depth = 0; depth < DEEPEST_WRAPPING && !PyFunction_Check(callback); depth++) {
        PyObject *inner =
            PyMethod_Check(callback) ? PyMethod_GET_FUNCTION(callback) : partial_function(callback);
        if (inner == NULL) {
            break;
        }
        callback = inner;
    }
    return callback;
}

PyObject *pl_callable_task(pl_loop *loop, PyObject *callback)
{
    PyTypeObject *task_type = (PyTypeObject *)loop->shared->task_type;
    if (PyFunction_Check(callback)) {
        return NULL;
    }
    if (PyCFunction_Check(callback)) {
        PyObject *owner = PyCFunction_GET_SELF(callback);
        bool is_wakeup = strcmp(((PyCFunctionObject *)callback)->m_ml->ml_name, "task_wakeup") == 0;
        return is_wakeup && owner != NULL && PyObject_TypeCheck(owner, task_type) ? owner : NULL;
    }
    bool is_step = strstr(native_type_name(callback), "TaskStepMethWrapper") != NULL;
    return is_step ? find(callback, Py_TYPE(callback), task_type) : NULL;
}

PyObject *pl_task_coroutine_name(pl_loop *loop, PyObject *task)
{
    PyObject *coroutine = find(task, (PyTypeObject *)loop->shared->task_type, &PyCoro_Type);
    return coroutine == NULL ? NULL : find(coroutine, &PyCoro_Type, &PyUnicode_Type);
}
