/* A loop's pool, for the files of this part. Call everything here with the loop's lock held. */
#ifndef PL_POOL_INTERNAL_H
#define PL_POOL_INTERNAL_H

#include "pool/inbox.h"
#include "pool/job.h"
#include "pool/pool.h"

typedef struct {
    pl_job *first, *last;
} pl_job_line;

typedef struct {
    PyObject_HEAD
    pl_loop *loop;        /* owned */
    pl_inbox *inbox;      /* NULL until the first job */
    pl_job *first, *last; /* owned: every job, in the order of submission */
    pl_job_line waiting;  /* slow jobs beyond their share of the threads */
    pl_job_line returned; /* just given back by libuv, or done at once */
    Py_ssize_t outstanding, in_libuv, slow_in_libuv;
    int polls_to_yield; /* to immediates, before jobs that were done at once */
    bool is_closed;
} pl_pool;

static inline void pl_line_push(pl_job_line *line, pl_job *job)
{
    job->next_in_line = NULL;
    *(line->first == NULL ? &line->first : &line->last->next_in_line) = job;
    line->last = job;
}

static inline pl_job *pl_line_pop(pl_job_line *line)
{
    pl_job *job = line->first;
    if (job != NULL) {
        line->first = job->next_in_line;
    }
    return job;
}

static inline pl_pool *pl_pool_of(pl_loop *loop)
{
    return (pl_pool *)loop->parts[PL_PART_POOL];
}

static inline bool pl_pool_is_inherited(const pl_pool *pool)
{
    return pool->inbox != NULL && pl_inbox_is_inherited(pool->inbox);
}

/* pool.c */

/* Gives the job to the pool, which takes a reference of its own. */
int pl_pool_submit(pl_loop *loop, pl_job *job);

/* Returns a new list with the resource name of each job that has not reached the ready queue. */
PyObject *pl_pool_resources(pl_loop *loop);

/* Takes the job off the pool's list and releases it, which may run finalizers. */
void pl_pool_forget(pl_pool *pool, pl_job *job);

void pl_pool_close_inbox(pl_pool *pool);

/* The parent's jobs finish in the parent. Here they fail, so that nothing waits for ever. */
void pl_pool_disown_inherited_jobs(pl_pool *pool);

/* pool_close.c */

/* Cancels the handle of every job that has not reached the ready queue. Jobs that have not begun
 * never do, except those that change files. */
int pl_pool_drop(pl_loop *loop);

extern PyType_Spec pl_pool_spec;

#endif
