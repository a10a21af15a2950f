#include "io/socket_object.h"

static int take_int(PyObject *number)
{
    if (number == NULL) {
        PyErr_Clear();
        return -1;
    }
    int value = (int)PyLong_AsLong(number);
    Py_DECREF(number);
    return value;
}

int pl_socket_fd(pl_io_state *state, PyObject *socket)
{
    return take_int(PyObject_Vectorcall(state->socket_fileno, &socket, 1, NULL));
}

int pl_socket_family(pl_io_state *state, PyObject *socket)
{
    /* socket.socket's own property makes an enum of it, which takes longer than a system call. */
    return take_int(
        Py_TYPE(state->socket_family)->tp_descr_get(state->socket_family, socket, NULL));
}
