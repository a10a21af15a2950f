/* The end of the thread pool, as the interpreter exits and then the process. */
#ifndef PL_EXIT_H
#define PL_EXIT_H

#include "base/python.h"

/* Has the interpreter wait for every job before it finalizes. */
int pl_exit_register(void);

/* Whether the interpreter has begun to exit. */
bool pl_exit_has_begun(void);

/* Raises if it is too late for this thread to submit a job. */
int pl_exit_check_in_time(void);

/* For atexit(). libuv joins its threads afterwards. In a child that never used the pool those are
 * the parent's, and joining them would crash, so this has it start new ones. */
void pl_exit_replace_inherited_threads(void);

#endif
