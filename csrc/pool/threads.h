/* libuv's threads. It has one pool for the process, so what is known of them is global. */
#ifndef PL_THREADS_H
#define PL_THREADS_H

#include "base/python.h"

/* The number of threads, which follows the environment until it is fixed. */
unsigned pl_threads_size(void);
void pl_threads_fix_size(void);

/* For a child, straight after the fork. */
void pl_threads_forget_parent(void);

/* Whether the threads that libuv knows of are a parent's, which are not here. */
bool pl_threads_are_inherited(void);

/* Whether a job would begin at once. */
bool pl_threads_have_room(void);

/* Counts the jobs that libuv has: add 1 before giving it one, and -1 after its work. */
void pl_threads_count_jobs(int change);

/* Waits, without the GIL, until libuv has no job left. A signal handler may interrupt it. */
int pl_threads_wait(void);

/* Takes the GIL in one of libuv's threads, unless there is no memory for that. */
bool pl_threads_enter_python(void);
void pl_threads_leave_python(void);

#endif
