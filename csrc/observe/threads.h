/* Looking at another thread. The calls that only Linux or only CPython's internals have are here.
 */
#ifndef PL_OBSERVE_THREADS_H
#define PL_OBSERVE_THREADS_H

#include "base/compat.h"

/* Whether a thread of this process is on a CPU or queued for one. False if that is not known. */
bool pl_thread_is_runnable(unsigned long native_id);

/* Calls `body` while no other thread runs Python code; with a GIL, holding it is enough. `body`
 * must not block or run Python code. Does nothing where the interpreter has no way to do that. */
void pl_while_threads_halt(void (*body)(void *), void *argument);

/* Returns a halted thread's innermost frames as a new list of (code, line), innermost first. */
PyObject *pl_thread_frames(PyThreadState *thread);

/* The line of an instruction or, since a loop's jump back may have none, of the one before. */
int pl_code_line(PyCodeObject *code, int offset);

#endif
