/* What the I/O layer keeps for each loop. */
#include "io/io.h"

PL_NOINLINE pl_io *pl_io_of(pl_loop *loop)
{
    if (pl_loop_check_open(loop) < 0) {
        return NULL;
    }
    if (loop->parts[PL_PART_IO] == NULL) {
        pl_io *io = (pl_io *)PyType_GenericAlloc(pl_io_state_of(loop)->io_type, 0);
        if (io == NULL) {
            return NULL;
        }
        const char *setting = getenv("PYLOOP_MERGE_WRITES");
        io->merges_writes = setting == NULL || strcmp(setting, "0") != 0;
        loop->parts[PL_PART_IO] = (PyObject *)io;
        /* glibc maps each block above a threshold afresh, page faults and all, until a larger
         * block has been freed. Free one, so that read buffers come from the heap. */
        PyMem_RawFree(PyMem_RawMalloc((size_t)8 * PL_READ_SIZE));
    }
    return (pl_io *)loop->parts[PL_PART_IO];
}

static PyObject *io_close(pl_io *io, PyObject *unused)
{
    Py_CLEAR(io->buffer);
    if (io->hold != NULL) {
        pl_hold_stop(io->hold);
    }
    Py_RETURN_NONE;
}

static void io_dealloc(pl_io *io)
{
    Py_XDECREF(io->buffer);
    if (io->hold != NULL) {
        pl_hold_free(io->hold);
    }
    pl_object_free(io);
}

static PyType_Spec spec = {
    .name = "pyloop._core._LoopIO",
    .basicsize = sizeof(pl_io),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots =
        (PyType_Slot[]){{Py_tp_dealloc, io_dealloc},
                        {Py_tp_methods,
                         (PyMethodDef[]){{"close", PL_METHOD(io_close), METH_NOARGS, NULL}, {0}}},
                        {0}},
};

int pl_io_part_exec(PyObject *module, pl_io_state *state)
{
    return PL_SET(state->io_type, pl_type_add(module, &spec, NULL)) ? 0 : -1;
}
