/* One large buffer serves every read on a loop, so an idle connection has none. */
#ifndef PL_BUFFER_H
#define PL_BUFFER_H

#include "io/io.h"

/* Returns new bytes of at least `size` to read into. */
PyObject *pl_buffer_start(pl_io *io, Py_ssize_t size);

/* Takes them back, and returns the first `size` of them. */
PyObject *pl_buffer_finish(pl_io *io, PyObject *buffer, Py_ssize_t size);

/* Takes them back unused. Leaves errno alone. */
void pl_buffer_cancel(pl_io *io, PyObject *buffer);

#endif
