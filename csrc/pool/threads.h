/* What is true of libuv's threads for the whole process: their statistics, fork and exit. */
#ifndef PL_THREADS_H
#define PL_THREADS_H

#include "base/python.h"

#include <uv.h>

/* A libuv loop, which does nothing but receive finished jobs. */
typedef struct pl_inbox {
    uv_loop_t uv;
    uv_async_t keeper; /* uv_run() does not poll a loop that has nothing referenced */
    int fd;            /* readable when uv_run() has something to deliver */
    unsigned forks;    /* pl_fork_count() when it was opened */
    struct pl_inbox *next;
} pl_inbox;

pl_inbox *pl_inbox_open(void);

/* No request may be outstanding, unless the inbox is inherited. */
void pl_inbox_close(pl_inbox *inbox);

/* An inherited inbox must not be run. Its descriptor is always readable, to get it noticed. */
bool pl_inbox_is_inherited(const pl_inbox *inbox);

/* The number of threads, which is fixed once the first inbox is opened. */
unsigned pl_threads_size(void);

/* Returns a new tuple: size, busy, queued, completed, total and longest wait in nanoseconds. */
PyObject *pl_threads_stats(void);

/* Whether a job would begin at once. */
bool pl_threads_have_room(void);

/* A job is counted as queued, and then either withdrawn or begun and ended. */
void pl_threads_count_queued(void);
void pl_threads_count_withdrawn(void);
void pl_threads_count_begun(int64_t waited_ns);
void pl_threads_count_ended(void);

/* Exit waits for as long as libuv has jobs: add 1 before giving it one, and -1 after its work. */
void pl_threads_delay_exit(int change);

/* Whether the interpreter has begun to exit. */
bool pl_threads_are_exiting(void);

/* Raises if it is too late for this thread to submit a job. */
int pl_threads_check_open(void);

/* Waits, without the GIL, until libuv has no job left. A signal handler may interrupt it. */
int pl_threads_wait(void);

/* Takes the GIL in one of libuv's threads, unless there is no memory for that. */
bool pl_threads_enter_python(void);
void pl_threads_leave_python(void);

int pl_threads_exec(PyObject *module);

#endif
