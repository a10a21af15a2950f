/* Creating asyncio's own futures and tasks without going through Python. */
#include "loop/module.h"

/* Returns what an asyncio module calls `name` now, since tools replace these classes. */
static PyObject *current_class(PyObject *module_dict, PyObject *name)
{
    PyObject *found;
    if (PyDict_GetItemRef(module_dict, name, &found) == 0) {
        PyErr_SetObject(PyExc_AttributeError, name);
    }
    return found;
}

/* Returns a new reference to {"loop": loop}, which the caller must not change. */
static PyObject *loop_keyword(pl_loop *loop)
{
    if (loop->loop_keyword != NULL) {
        return Py_NewRef(loop->loop_keyword);
    }
    return Py_BuildValue("{OO}", loop->shared->names.loop, loop);
}

static PyObject *construct(pl_loop *loop, PyObject *class, PyObject *args, PyObject *keywords)
{
    int depth = pl_lock_suspend(&loop->lock);
    PyObject *made = PyObject_Call(class, args, keywords);
    pl_lock_resume(&loop->lock, depth);
    return made;
}

PyObject *pl_loop_create_future(pl_loop *loop)
{
    pl_loop_state *shared = loop->shared;
    PyObject *class = current_class(shared->futures_dict, shared->names.Future);
    PyObject *keywords = class == NULL ? NULL : loop_keyword(loop);
    if (keywords != NULL && class != shared->future_type) {
        Py_SETREF(keywords, PyDict_Copy(keywords));
    }
    PyObject *future = keywords ? construct(loop, class, shared->empty_tuple, keywords) : NULL;
    Py_XDECREF(keywords);
    Py_XDECREF(class);
    return future;
}

/* Returns the keywords for Task(), or NULL without an exception if asyncio must see one. */
static PyObject *task_keywords(pl_loop *loop, PyObject *names, PyObject *const *values)
{
    PyObject *keywords = loop_keyword(loop);
    bool is_copy = false;
    for (Py_ssize_t i = 0; keywords && names && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        if (name != loop->shared->names.name && name != loop->shared->names.context &&
            !(PL_CREATE_TASK_TAKES_EAGER_START && name == loop->shared->names.eager_start)) {
            Py_CLEAR(keywords);
        } else if (values[i] != Py_None) {
            if (!is_copy) {
                Py_SETREF(keywords, PyDict_Copy(keywords));
                is_copy = true;
            }
            if (keywords != NULL && PyDict_SetItem(keywords, name, values[i]) < 0) {
                Py_CLEAR(keywords);
            }
        }
    }
    return keywords;
}

PyObject *pl_loop_create_task(pl_loop *loop, PyObject *const *args, Py_ssize_t count,
                              PyObject *names)
{
    PL_LOCK(loop);
    pl_loop_state *shared = loop->shared;
    PyObject *class = current_class(shared->tasks_dict, shared->names.Task);
    if (class == NULL) {
        return NULL;
    }
    bool is_plain = count == 1 && class == shared->task_type && loop->task_factory == NULL &&
                    !loop->debug && !loop->closed;
    Py_DECREF(class);
    PyObject *keywords = is_plain ? task_keywords(loop, names, args + 1) : NULL;
    if (keywords == NULL) {
        /* Factories, debug mode and other keywords differ by version, so asyncio has them. */
        return PyErr_Occurred()
                   ? NULL
                   : pl_loop_call_inherited(loop, shared->names.create_task, args, count, names);
    }
    PyObject *coroutine = PyTuple_Pack(1, args[0]);
    PyObject *task = coroutine ? construct(loop, shared->task_type, coroutine, keywords) : NULL;
    Py_XDECREF(coroutine);
    Py_DECREF(keywords);
    return task;
}
