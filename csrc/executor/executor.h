/* The native half of asyncio's default executor.
 *
 * The executor is a real ThreadPoolExecutor, whose threads, limit, shutdown and exit hook are the
 * standard library's. Only its work queue is ours: get() runs the loop's jobs where it stands, and
 * returns to the Python worker only for what submit() and shutdown() put there.
 *
 * A queue's lock and a loop's lock are never held together. */
#ifndef PL_EXECUTOR_H
#define PL_EXECUTOR_H

#include "loop/loop.h"
#include "parts.h"

#include <pthread.h>

#define PL_EXECUTOR_NAMES(X)                                                                       \
    X(ExecutorJob)                                                                                 \
    X(_fail_job)                                                                                   \
    X(cancel)                                                                                      \
    X(cancelled)                                                                                   \
    X(set_result)

typedef struct {
    PyTypeObject *job_type, *queue_type, *bell_type;
    struct {
        PL_EXECUTOR_NAMES(PL_NAME_FIELD)
    } names;
} pl_executor_state;

/* Wakes a loop from a thread that has let go of the GIL, so that the loop need not wait for it.
 * It is the loop's part, and closing it waits for rings under way. */
typedef struct {
    PyObject_HEAD
    pthread_rwlock_t ringing;
    unsigned forks;
} pl_bell;

/* A wake-up that is owed, or all zeroes. */
typedef struct {
    pl_bell *bell; /* borrowed: it cannot be closed or freed until the ring */
    pl_poller *poller;
} pl_wakeup;

/* With the loop's lock: takes on the duty of ending its poll. No Python code may run before
 * pl_wakeup_ring(), which needs neither lock nor GIL. */
pl_wakeup pl_wakeup_claim(pl_loop *loop);
void pl_wakeup_ring(pl_wakeup *wakeup);

/* With the loop's lock: gives an open loop a bell, unless it has one. */
int pl_bell_install(pl_loop *loop, pl_executor_state *shared);

typedef struct {
    PyObject_HEAD
    pl_executor_state *shared; /* borrowed: the loop keeps the module alive */
    /* Owned. */
    pl_loop *loop;
    PyObject *holds;           /* the loop's; `future` is in it until the job is delivered */
    PyObject *future;          /* asyncio's */
    PyObject *function, *args; /* until somebody takes the job to run or cancel it */
    PyObject *result, *error;  /* neither, if it was cancelled */
} pl_executor_job;

/* Returns a new job that is listed in `holds`. */
pl_executor_job *pl_executor_job_new(pl_executor_state *shared, pl_loop *loop, PyObject *holds,
                                     PyObject *function, PyObject *args);

/* Takes a job off its loop's list of outstanding work. */
void pl_executor_job_release_hold(pl_executor_job *job);

/* Calls the function, unless the future was cancelled, and keeps the outcome. */
void pl_executor_job_run(pl_executor_job *job);

/* Hands the outcome to the loop. Steals the reference to `job`. */
pl_wakeup pl_executor_job_finish(pl_executor_job *job);

extern PyType_Spec pl_bell_spec, pl_executor_job_spec, pl_executor_queue_spec;

#endif
