/* Seeing through a callback to the function or the task behind it.
 *
 * Nothing here allocates, runs code or needs a thread state, so the watchdog's sentry may call it.
 * Results are borrowed, and follow only references that an object keeps from its creation. */
#ifndef PL_CALLABLE_H
#define PL_CALLABLE_H

#include "loop/loop.h"

/* What is inside any bound methods and partials, or else the callback itself. */
PyObject *pl_callable_unwrap(PyObject *callback);

/* The task of which `callback` is a step or a wake-up, or NULL. */
PyObject *pl_callable_task(pl_loop *loop, PyObject *callback);

/* The name of a task's coroutine, or NULL unless it is a native one. */
PyObject *pl_task_coroutine_name(pl_loop *loop, PyObject *task);

#endif
