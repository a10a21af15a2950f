/* Scheduling from C. Each runs `callback(*args)` in `context`, or in a copy of the current one if
 * that is NULL. For a native operation, use pl_schedule(). */
#ifndef PL_SCHEDULE_H
#define PL_SCHEDULE_H

#include "loop/handle.h"

int pl_call_soon(pl_loop *loop, PyObject *callback, PyObject *const *args, Py_ssize_t count,
                 PyObject *context);

#endif
