/* The shortcut through asyncio's read-pipe transport: reading into the loop's shared buffer. */
#include "io/buffer.h"

/* For a FIFO only, whose end of file and errors last, so that asyncio can meet them itself. */
static PyObject *read_fifo(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    pl_loop *loop = pl_loop_argument(module, args, count, 3);
    int fd;
    Py_ssize_t limit;
    if (loop == NULL || !PyArg_Parse(args[1], "i", &fd) || !PyArg_Parse(args[2], "n", &limit)) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_io *io = pl_io_of(loop);
    PyObject *buffer = io == NULL ? NULL : pl_buffer_start(io, limit);
    if (buffer == NULL) {
        return NULL;
    }
    ssize_t size = read(fd, PyBytes_AS_STRING(buffer), (size_t)Py_MAX(limit, 0));
    return pl_buffer_finish(io, buffer, Py_MAX(size, 0));
}

static PyMethodDef functions[] = {
    {"read_fifo", PL_METHOD(read_fifo), METH_FASTCALL,
     "read_fifo($module, loop, fd, limit, /)\n--\n\nRead what is there; empty for anything else."},
    {0},
};

int pl_pipe_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
