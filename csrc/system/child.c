/* A descriptor for a child process. os.pidfd_open() is missing from interpreters that were built
 * on old systems, whatever kernel they run on. */
#include "parts.h"

#include <sys/syscall.h>

static PyObject *open_process(PyObject *module, PyObject *number)
{
    long pid = PyLong_AsLong(number), fd = -1;
    if (pid == -1 && PyErr_Occurred()) {
        return NULL;
    }
#ifdef SYS_pidfd_open
    fd = syscall(SYS_pidfd_open, pid, 0);
#endif
    PyObject *result = fd < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(fd);
    if (result == NULL) {
        close((int)fd);
    }
    return result;
}

static PyMethodDef functions[] = {{"open_process", open_process, METH_O, NULL}, {0}};

int pl_child_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
