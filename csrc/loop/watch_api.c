/* The methods behind add_reader() and add_writer(), which asyncio's own code also calls. */
#include "loop/module.h"
#include "loop/watch.h"

static const pl_op watcher_op = {.queue = PL_QUEUE_IO};

/* As the selectors module: a closed file is still known by the number it was watched under. */
static int descriptor_of(pl_loop *loop, PyObject *file)
{
    PyObject *number =
        PyLong_Check(file) ? Py_NewRef(file) : PyObject_CallMethod(file, "fileno", NULL);
    if (number != NULL) {
        Py_SETREF(number, PyNumber_Long(number));
    }
    bool is_file = number != NULL;
    long fd = is_file ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    if (fd >= 0 && fd <= INT_MAX) {
        return (int)fd;
    }
    if (!is_file && !PyErr_ExceptionMatches(PyExc_AttributeError) &&
        !PyErr_ExceptionMatches(PyExc_TypeError) && !PyErr_ExceptionMatches(PyExc_ValueError)) {
        return -1;
    }
    PyErr_Clear();
    for (int known = 0; known < loop->watch_count; known++) {
        if (loop->watches[known].file == file) {
            return known;
        }
    }
    if (is_file && !PyLong_Check(file)) {
        PyErr_Format(PyExc_ValueError, "Invalid file descriptor: %ld", fd);
    } else {
        PyErr_Format(PyExc_ValueError,
                     is_file ? "Invalid file descriptor: %R" : "Invalid file object: %R", file);
    }
    return -1;
}

static PyObject *add(pl_loop *loop, const pl_signature *signature, pl_direction direction,
                     PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    PL_LOCK(loop);
    PyObject *values[3];
    if (pl_parse(signature, args, count, keywords, values) < 0 || pl_loop_check_open(loop) < 0) {
        return NULL;
    }
    PyObject *file = values[0], *context = values[2] == Py_None ? NULL : values[2];
    int fd = descriptor_of(loop, file);
    if (fd < 0 || pl_check_callable(values[1], signature->function) < 0) {
        return NULL;
    }
    pl_handle *handle = pl_handle_new(loop, NULL, &watcher_op, values[1], args + Py_MIN(count, 2),
                                      Py_MAX(count - 2, 0), context);
    if (handle == NULL || pl_watch_start(loop, fd, direction, handle) < 0) {
        Py_XDECREF(handle);
        return NULL;
    }
    pl_watch *watch = pl_watch_find(loop, fd);
    if (watch != NULL && !PyLong_Check(file)) {
        Py_XSETREF(watch->file, Py_NewRef(file));
    }
    return (PyObject *)handle;
}

PyObject *pl_loop_add_reader(pl_loop *loop, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords)
{
    static const pl_signature signature = {"add_reader", 2, 2, true, {"fd", "callback", "context"}};
    return add(loop, &signature, PL_READ, args, count, keywords);
}

PyObject *pl_loop_add_writer(pl_loop *loop, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords)
{
    static const pl_signature signature = {"add_writer", 2, 2, true, {"fd", "callback", "context"}};
    return add(loop, &signature, PL_WRITE, args, count, keywords);
}

static PyObject *stop(pl_loop *loop, PyObject *file, pl_direction direction)
{
    PL_LOCK(loop);
    if (loop->closed) {
        Py_RETURN_FALSE;
    }
    int fd = descriptor_of(loop, file);
    return fd < 0 ? NULL : PyBool_FromLong(pl_watch_stop(loop, fd, direction));
}

PyObject *pl_loop_remove_reader(pl_loop *loop, PyObject *file)
{
    return stop(loop, file, PL_READ);
}

PyObject *pl_loop_remove_writer(pl_loop *loop, PyObject *file)
{
    return stop(loop, file, PL_WRITE);
}

PyObject *pl_loop_watch_of(pl_loop *loop, PyObject *file)
{
    PL_LOCK(loop);
    int fd = descriptor_of(loop, file);
    if (fd < 0) {
        return NULL;
    }
    const pl_watch *found = pl_watch_find(loop, fd), none = {0}, *watch = found ? found : &none;
    return Py_BuildValue("NNN", pl_or_none(watch->handles[PL_READ]),
                         pl_or_none(watch->handles[PL_WRITE]), pl_or_none(watch->transport));
}

PyObject *pl_loop_native_transports(pl_loop *loop, PyObject *unused)
{
    PL_LOCK(loop);
    PyObject *references = PyList_New(0);
    for (int fd = 0; references != NULL && fd < loop->watch_count; fd++) {
        if (loop->watches[fd].transport && PyList_Append(references, loop->watches[fd].transport)) {
            Py_CLEAR(references);
        }
    }
    return references;
}

PyObject *pl_loop_reference_reader(pl_loop *loop, PyObject *const *args, Py_ssize_t count)
{
    static const pl_signature signature = {"_reference_reader", 2, 2, false, {"fd", "referenced"}};
    PL_LOCK(loop);
    PyObject *values[2];
    int fd = pl_parse(&signature, args, count, NULL, values) ? -1 : descriptor_of(loop, values[0]);
    pl_watch *watch = pl_watch_find(loop, fd);
    if (watch != NULL && watch->handles[PL_READ] != NULL) {
        pl_handle_set_referenced(watch->handles[PL_READ], values[1] == Py_True);
    }
    return pl_none_unless_failed(fd);
}
