/* One piece of work for the thread pool, and the delivery of its outcome.
 *
 * From submission until libuv gives it back, the inputs and the outcome belong to a pool thread. */
#ifndef PL_JOB_H
#define PL_JOB_H

#include "loop/handle.h"
#include "parts.h"

#include <uv.h>

typedef struct {
    PyTypeObject *pool_type, *job_type;
    PyObject *start_thread;
} pl_pool_state;

typedef struct pl_job pl_job;

typedef struct {
    const char *resource; /* its name in active_resources() */
    bool must_finish;     /* dropping it could lose data */
    bool is_slow;         /* it may take only half of the threads */
    /* Optional. Does the work in the loop's thread if that needs no wait, and says whether. */
    bool (*try_now)(pl_job *job);
    /* In a pool thread, without the GIL. */
    void (*work)(pl_job *job);
    /* In the loop's thread, if work() left no error or result. Returns a new reference. */
    PyObject *(*finish)(pl_job *job);
} pl_job_kind;

typedef struct {
    int flags, mode, follows_links;
} pl_file_options;

struct pl_job {
    PyObject_HEAD
    const pl_job_kind *kind;

    /* Owned, and each may be NULL. */
    PyObject *subject; /* a function to call, or a path as the caller spelled it */
    PyObject *input;   /* that function's arguments, or bytes to write */
    PyObject *context; /* for that function */
    PyObject *path;    /* bytes */
    PyObject *convert; /* applied to the result in the loop's thread */
    PyObject *promise; /* in place of a callback */
    PyObject *result, *error;
    pl_handle *handle; /* until it joins the ready queue */

    int error_number;
    pl_file_options options;
    PyObject *head;         /* owned: the start of a large file */
    size_t head_size, size; /* how much of `head` and of `buffer` has been read */
    void *buffer;           /* owned, from malloc() */

    uv_work_t request;
    int64_t queued_ns;
    atomic_bool is_dropped;
    bool is_late; /* submitted by an exit handler */
    enum { PL_JOB_WAITING, PL_JOB_IN_LIBUV, PL_JOB_FINISHED } stage;
    pl_job *previous, *next; /* among its loop's jobs, in the order they were submitted */
    pl_job *next_in_line;    /* among those waiting, or those that libuv has just given back */
};

extern PyType_Spec pl_job_spec;
extern const pl_job_kind pl_call_job, pl_file_call_job, pl_lookup_job, pl_read_file_job,
    pl_write_file_job, pl_stat_job;

/* Returns a new job with its handle, which calls `callback(error, result)` or, if that is None,
 * settles the job's promise and shows `function` to observers. */
pl_job *pl_job_new(pl_loop *loop, const pl_job_kind *kind, PyObject *function, PyObject *callback);

/* The object, borrowed, if it is a job, and else NULL. A program can replace a handle's arguments.
 */
static inline pl_job *pl_job_cast(pl_loop *loop, PyObject *object)
{
    pl_pool_state *state = loop->state->parts[PL_PART_POOL];
    return object != NULL && Py_IS_TYPE(object, state->job_type) ? (pl_job *)object : NULL;
}

/* Whether nobody wants the job any more. Any thread may ask. */
bool pl_job_is_abandoned(const pl_job *job);

/* libuv's work callback. */
void pl_job_work(uv_work_t *request);

#endif
