/* A loop's side of the thread pool: its jobs from submission until they join the ready queue.
 * libuv's callbacks only record. */
#include "base/time.h"
#include "loop/observer.h"
#include "loop/watch.h"
#include "pool/exit.h"
#include "pool/internal.h"
#include "pool/stats.h"
#include "pool/threads.h"

/* Node reads a file in four trips, so three rounds of immediates always come before its callback.
 */
enum { EARLIER_TRIPS = 3, MOST_DONE_AT_ONCE = 64 };

static pl_pool *get(pl_loop *loop)
{
    if (pl_pool_of(loop) == NULL) {
        pl_pool_state *state = loop->state->parts[PL_PART_POOL];
        pl_pool *pool = (pl_pool *)PyType_GenericAlloc(state->pool_type, 0);
        if (pool == NULL) {
            return NULL;
        }
        pool->loop = (pl_loop *)Py_NewRef(loop);
        if (pl_pool_of(loop) == NULL) { /* allocating may have run a finalizer that used the pool */
            loop->parts[PL_PART_POOL] = Py_NewRef(pool);
        }
        Py_DECREF(pool);
    }
    if (pl_pool_of(loop)->is_closed) {
        return (pl_pool *)PyErr_Format(PyExc_RuntimeError, "the loop's thread pool is closed");
    }
    return pl_pool_of(loop);
}

void pl_pool_forget(pl_pool *pool, pl_job *job)
{
    *(job->previous != NULL ? &job->previous->next : &pool->first) = job->next;
    *(job->next != NULL ? &job->next->previous : &pool->last) = job->previous;
    Py_CLEAR(job->handle);
    Py_DECREF(job);
}

static void on_returned(uv_work_t *request, int status)
{
    pl_pool *pool = request->loop->data;
    pl_job *job = request->data;
    pool->in_libuv--;
    pool->slow_in_libuv -= job->kind->is_slow;
    pl_line_push(&pool->returned, job);
}

static void start(pl_pool *pool, pl_job *job)
{
    job->stage = PL_JOB_IN_LIBUV;
    pool->in_libuv++;
    pool->slow_in_libuv += job->kind->is_slow;
    pl_threads_count_jobs(1);
    uv_queue_work(&pool->inbox->uv, &job->request, pl_job_work, on_returned);
}

static void start_slow_jobs(pl_pool *pool)
{
    while (pool->waiting.first != NULL && pool->slow_in_libuv < (pl_threads_size() + 1) / 2) {
        start(pool, pl_line_pop(&pool->waiting));
    }
}

/* Only while a thread could have begun it straight away, so that it overtakes nothing. */
static bool do_at_once(pl_pool *pool, pl_job *job)
{
    if (job->kind->try_now == NULL || pool->loop->simulation != NULL || pool->in_libuv > 0 ||
        pool->outstanding > MOST_DONE_AT_ONCE || !pl_threads_have_room() ||
        !job->kind->try_now(job)) {
        return false;
    }
    pl_stats_count_begun(0);
    pl_stats_count_ended();
    pool->polls_to_yield = pool->returned.first == NULL ? EARLIER_TRIPS : pool->polls_to_yield;
    pl_line_push(&pool->returned, job);
    uv_async_send(&pool->inbox->keeper);
    return true;
}

static int pass_on_returned(pl_pool *pool)
{
    while (pool->returned.first != NULL) {
        if (pl_handle_enqueue(pool->returned.first->handle, &pool->loop->ready) < 0) {
            uv_async_send(&pool->inbox->keeper); /* try again in the next poll */
            return -1;
        }
        pl_job *job = pl_line_pop(&pool->returned);
        job->stage = PL_JOB_FINISHED;
        pool->outstanding--;
        pl_handle_set_active(job->handle, false);
        pl_pool_forget(pool, job);
    }
    return 0;
}

void pl_pool_close_inbox(pl_pool *pool)
{
    if (pool->inbox != NULL) {
        pl_inbox_close(pool->inbox);
        pool->inbox = NULL;
    }
}

void pl_pool_disown_inherited_jobs(pl_pool *pool)
{
    pool->waiting = pool->returned = (pl_job_line){0};
    pool->in_libuv = pool->slow_in_libuv = 0;
    for (pl_job *job = pool->first; job != NULL; job = job->next) {
        job->buffer = NULL; /* a thread may have been resizing it */
        job->error_number = ECANCELED;
        job->stage = PL_JOB_WAITING;
        pl_line_push(&pool->returned, job);
    }
    int fd = pool->inbox->fd;
    pl_pool_close_inbox(pool);
    pl_watch_stop(pool->loop, fd, PL_READ);
}

static int open_inbox(pl_pool *pool);

static int collect(pl_handle *watcher)
{
    pl_pool *pool = pl_pool_of(watcher->loop);
    if (pl_pool_is_inherited(pool)) {
        return open_inbox(pool);
    }
    if (pool->polls_to_yield > 0 && pool->loop->immediates.size > 0) {
        pool->polls_to_yield--;
        return 0; /* the inbox stays readable */
    }
    pool->polls_to_yield = 0;
    uv_run(&pool->inbox->uv, UV_RUN_NOWAIT);
    start_slow_jobs(pool);
    return pass_on_returned(pool);
}

static int open_inbox(pl_pool *pool)
{
    static const pl_op op = {.queue = PL_QUEUE_IO, .collect = collect};
    pl_handle *watcher = pl_handle_new(pool->loop, NULL, &op, Py_None, NULL, 0, NULL);
    if (watcher == NULL) {
        return -1;
    }
    watcher->is_referenced = false;
    if (pl_pool_is_inherited(pool)) {
        pl_pool_disown_inherited_jobs(pool);
    }
    int status = 0;
    if (pool->inbox == NULL) {
        pool->inbox = pl_inbox_open();
        status = pool->inbox ? pl_watch_start(pool->loop, pool->inbox->fd, PL_READ, watcher) : -1;
    }
    Py_DECREF(watcher);
    if (status < 0) {
        pl_pool_close_inbox(pool);
        return -1;
    }
    pool->inbox->uv.data = pool;
    if (pool->returned.first != NULL) {
        uv_async_send(&pool->inbox->keeper);
    }
    return 0;
}

int pl_pool_submit(pl_loop *loop, pl_job *job)
{
    pl_pool *pool = pl_exit_check_in_time() < 0 ? NULL : get(loop);
    if (pool == NULL ||
        ((pool->inbox == NULL || pl_pool_is_inherited(pool)) && open_inbox(pool) < 0)) {
        return -1;
    }
    job->previous = pool->last;
    *(pool->last != NULL ? &pool->last->next : &pool->first) = job;
    pool->last = (pl_job *)Py_NewRef(job);
    pool->outstanding++;
    job->queued_ns = pl_real_ns();
    pl_stats_count_queued();
    pl_handle_set_active(job->handle, true);
    pl_loop_expect_io(loop);
    if (job->kind->is_slow) {
        pl_line_push(&pool->waiting, job);
        start_slow_jobs(pool);
    } else if (!do_at_once(pool, job)) {
        start(pool, job);
    }
    pl_observe_schedule(job->handle);
    return 0;
}

Py_ssize_t pl_pool_outstanding(pl_loop *loop)
{
    return pl_pool_of(loop) == NULL ? 0 : pl_pool_of(loop)->outstanding;
}

PyObject *pl_pool_resources(pl_loop *loop)
{
    PyObject *names = PyList_New(0);
    pl_pool *pool = pl_pool_of(loop);
    for (pl_job *job = pool ? pool->first : NULL; job != NULL && names != NULL; job = job->next) {
        if (!job->handle->cancelled &&
            pl_list_append_new(names, PyUnicode_FromString(job->kind->resource)) < 0) {
            Py_CLEAR(names);
        }
    }
    return names;
}

bool pl_pool_is_slow(const pl_handle *handle)
{
    pl_job *job = pl_job_cast(handle->loop, handle->args[0]);
    return job != NULL && job->kind->is_slow;
}
