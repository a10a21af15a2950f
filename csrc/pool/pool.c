/* A loop's side of the thread pool: its jobs from submission until they join the ready queue.
 *
 * libuv's callbacks only record. A job lives until libuv gives it back, even if the loop is closed
 * first: closing never waits, and leaves running jobs to a thread that does. */
#include "pool/pool.h"
#include "base/time.h"
#include "loop/observer.h"
#include "loop/watch.h"
#include "pool/job.h"
#include "pool/threads.h"

/* Node reads a file in four trips, so three rounds of immediates always come before its callback.
 */
enum { EARLIER_TRIPS = 3, MOST_DONE_AT_ONCE = 64 };

typedef struct {
    pl_job *first, *last;
} job_line;

typedef struct {
    PyObject_HEAD
    pl_loop *loop;        /* owned */
    pl_inbox *inbox;      /* NULL until the first job */
    pl_job *first, *last; /* owned: every job, in the order of submission */
    job_line waiting;     /* slow jobs beyond their share of the threads */
    job_line returned;    /* just given back by libuv, or done at once */
    Py_ssize_t outstanding, in_libuv, slow_in_libuv;
    int polls_to_yield; /* to immediates, before jobs that were done at once */
    bool is_closed;
} pl_pool;

static void line_push(job_line *line, pl_job *job)
{
    job->next_in_line = NULL;
    *(line->first == NULL ? &line->first : &line->last->next_in_line) = job;
    line->last = job;
}

static pl_job *line_pop(job_line *line)
{
    pl_job *job = line->first;
    if (job != NULL) {
        line->first = job->next_in_line;
    }
    return job;
}

static pl_pool *find(pl_loop *loop)
{
    return (pl_pool *)loop->parts[PL_PART_POOL];
}

static pl_pool *get(pl_loop *loop)
{
    if (find(loop) == NULL) {
        pl_pool_state *state = loop->state->parts[PL_PART_POOL];
        pl_pool *pool = (pl_pool *)PyType_GenericAlloc(state->pool_type, 0);
        if (pool == NULL) {
            return NULL;
        }
        pool->loop = (pl_loop *)Py_NewRef(loop);
        if (find(loop) == NULL) { /* allocating may have run a finalizer that used the pool */
            loop->parts[PL_PART_POOL] = Py_NewRef(pool);
        }
        Py_DECREF(pool);
    }
    if (find(loop)->is_closed) {
        return (pl_pool *)PyErr_Format(PyExc_RuntimeError, "the loop's thread pool is closed");
    }
    return find(loop);
}

/* May run finalizers. */
static void forget(pl_pool *pool, pl_job *job)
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
    line_push(&pool->returned, job);
}

static void start(pl_pool *pool, pl_job *job)
{
    job->stage = PL_JOB_IN_LIBUV;
    pool->in_libuv++;
    pool->slow_in_libuv += job->kind->is_slow;
    pl_threads_delay_exit(1);
    uv_queue_work(&pool->inbox->uv, &job->request, pl_job_work, on_returned);
}

static void start_slow_jobs(pl_pool *pool)
{
    while (pool->waiting.first != NULL && pool->slow_in_libuv < (pl_threads_size() + 1) / 2) {
        start(pool, line_pop(&pool->waiting));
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
    pl_threads_count_begun(0);
    pl_threads_count_ended();
    pool->polls_to_yield = pool->returned.first == NULL ? EARLIER_TRIPS : pool->polls_to_yield;
    line_push(&pool->returned, job);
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
        pl_job *job = line_pop(&pool->returned);
        job->stage = PL_JOB_FINISHED;
        pool->outstanding--;
        pl_handle_set_active(job->handle, false);
        forget(pool, job);
    }
    return 0;
}

static bool is_inherited(const pl_pool *pool)
{
    return pool->inbox != NULL && pl_inbox_is_inherited(pool->inbox);
}

static void close_inbox(pl_pool *pool)
{
    if (pool->inbox != NULL) {
        pl_inbox_close(pool->inbox);
        pool->inbox = NULL;
    }
}

/* The parent's jobs finish in the parent. Here they fail, so that nothing waits for ever. */
static void disown_inherited_jobs(pl_pool *pool)
{
    pool->waiting = pool->returned = (job_line){0};
    pool->in_libuv = pool->slow_in_libuv = 0;
    for (pl_job *job = pool->first; job != NULL; job = job->next) {
        job->buffer = NULL; /* a thread may have been resizing it */
        job->error_number = ECANCELED;
        job->stage = PL_JOB_WAITING;
        line_push(&pool->returned, job);
    }
    int fd = pool->inbox->fd;
    close_inbox(pool);
    pl_watch_stop(pool->loop, fd, PL_READ);
}

static int open_inbox(pl_pool *pool);

static int collect(pl_handle *watcher)
{
    pl_pool *pool = find(watcher->loop);
    if (is_inherited(pool)) {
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
    if (is_inherited(pool)) {
        disown_inherited_jobs(pool);
    }
    int status = 0;
    if (pool->inbox == NULL) {
        pool->inbox = pl_inbox_open();
        status = pool->inbox ? pl_watch_start(pool->loop, pool->inbox->fd, PL_READ, watcher) : -1;
    }
    Py_DECREF(watcher);
    if (status < 0) {
        close_inbox(pool);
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
    pl_pool *pool = pl_threads_check_open() < 0 ? NULL : get(loop);
    if (pool == NULL || ((pool->inbox == NULL || is_inherited(pool)) && open_inbox(pool) < 0)) {
        return -1;
    }
    job->previous = pool->last;
    *(pool->last != NULL ? &pool->last->next : &pool->first) = job;
    pool->last = (pl_job *)Py_NewRef(job);
    pool->outstanding++;
    job->queued_ns = pl_real_ns();
    pl_threads_count_queued();
    pl_handle_set_active(job->handle, true);
    pl_loop_expect_io(loop);
    if (job->kind->is_slow) {
        line_push(&pool->waiting, job);
        start_slow_jobs(pool);
    } else if (!do_at_once(pool, job)) {
        start(pool, job);
    }
    pl_observe_schedule(job->handle);
    return 0;
}

Py_ssize_t pl_pool_outstanding(pl_loop *loop)
{
    return find(loop) == NULL ? 0 : find(loop)->outstanding;
}

PyObject *pl_pool_resources(pl_loop *loop)
{
    PyObject *names = PyList_New(0);
    pl_pool *pool = find(loop);
    for (pl_job *job = pool ? pool->first : NULL; job != NULL && names != NULL; job = job->next) {
        if (!job->handle->cancelled &&
            pl_list_append_new(names, PyUnicode_FromString(job->kind->resource)) < 0) {
            Py_CLEAR(names);
        }
    }
    return names;
}

/* Runs no Python code, so nothing can begin between one job's withdrawal and the next's. */
static void withdraw_all(pl_pool *pool)
{
    for (pl_job *job = pool->first; job != NULL; job = job->next) {
        bool may_cancel = !job->kind->must_finish && !job->is_dropped;
        job->is_dropped = true;
        if (job->stage == PL_JOB_IN_LIBUV && may_cancel && !is_inherited(pool) &&
            uv_cancel((uv_req_t *)&job->request) == 0) {
            pl_threads_count_withdrawn();
            pl_threads_delay_exit(-1);
        }
    }
}

/* Works from a copy, because cancelling runs finalizers, which may turn or close the loop. */
static int cancel_handles(pl_pool *pool)
{
    pl_ring handles = {0};
    int status = 0;
    for (pl_job *job = pool->first; job != NULL && status == 0; job = job->next) {
        status = pl_ring_push_object(&handles, job->handle);
    }
    while (handles.size > 0) {
        pl_handle *handle = pl_ring_pop(&handles);
        pl_handle_cancel(handle);
        Py_DECREF(handle);
    }
    pl_ring_free(&handles);
    return status;
}

int pl_pool_drop(pl_loop *loop)
{
    pl_pool *pool = find(loop);
    if (pool == NULL || pool->is_closed) {
        return 0;
    }
    withdraw_all(pool);
    return cancel_handles(pool);
}

static void forget_all(pl_pool *pool)
{
    close_inbox(pool);
    while (pool->first != NULL) {
        forget(pool, pool->first);
    }
}

/* Waits for a closed pool's jobs. Nothing else touches the inbox by now. */
static PyObject *reap(PyObject *self, PyObject *unused)
{
    pl_pool *pool = (pl_pool *)self;
    Py_BEGIN_ALLOW_THREADS
    while (pool->in_libuv > 0) {
        uv_run(&pool->inbox->uv, UV_RUN_ONCE);
    }
    Py_END_ALLOW_THREADS
    PL_LOCK(pool->loop);
    forget_all(pool);
    Py_RETURN_NONE;
}

static int reap_later(pl_pool *pool)
{
    static PyMethodDef definition = {"reap_pool_jobs", reap, METH_NOARGS, NULL};
    if (!Py_IsInitialized()) {
        Py_INCREF(pool); /* too late to wait, and the threads may still use its jobs */
        return 0;
    }
    int depth = pl_lock_suspend(&pool->loop->lock), status = -1;
    if (pl_threads_are_exiting()) {
        status = pl_threads_wait() < 0 ? -1 : pl_discard(reap((PyObject *)pool, NULL));
    } else {
        pl_pool_state *state = pool->loop->state->parts[PL_PART_POOL];
        PyObject *function = PyCFunction_New(&definition, (PyObject *)pool);
        if (function != NULL) {
            status = pl_discard(PyObject_CallFunction(state->start_thread, "N()", function));
        }
    }
    pl_lock_resume(&pool->loop->lock, depth);
    if (status < 0) {
        Py_INCREF(pool);
    }
    return status;
}

static PyObject *pool_close(pl_pool *pool, PyObject *unused)
{
    PL_LOCK(pool->loop);
    if (pool->is_closed) {
        Py_RETURN_NONE;
    }
    pool->is_closed = true;
    if (is_inherited(pool)) {
        disown_inherited_jobs(pool);
    } else if (pool->inbox != NULL) {
        pl_watch_stop(pool->loop, pool->inbox->fd, PL_READ);
    }
    while (line_pop(&pool->waiting) != NULL) {
        pl_threads_count_withdrawn();
    }
    withdraw_all(pool);
    if (cancel_handles(pool) < 0) {
        PyErr_WriteUnraisable((PyObject *)pool);
    }
    pool->outstanding = 0;
    if (pool->in_libuv > 0) {
        uv_run(&pool->inbox->uv, UV_RUN_NOWAIT);
    }
    if (pool->in_libuv > 0) {
        return pl_none_unless_failed(reap_later(pool));
    }
    forget_all(pool);
    Py_RETURN_NONE;
}

static int pool_traverse(PyObject *self, visitproc visit, void *arg)
{
    pl_pool *pool = (pl_pool *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(pool->loop);
    for (pl_job *job = pool->first; job != NULL; job = job->next) {
        Py_VISIT(job);
    }
    return 0;
}

/* For a loop that was collected without being closed. Running jobs bring the pool back to life. */
static void pool_finalize(PyObject *self)
{
    PyObject *error = PyErr_GetRaisedException();
    if (pl_discard(pool_close((pl_pool *)self, NULL)) < 0) {
        PyErr_WriteUnraisable(self);
    }
    PyErr_SetRaisedException(error);
}

static void pool_dealloc(PyObject *self)
{
    if (PyObject_CallFinalizerFromDealloc(self) < 0) {
        return;
    }
    PyObject_GC_UnTrack(self);
    Py_DECREF(((pl_pool *)self)->loop);
    pl_object_free(self);
}

static PyMethodDef methods[] = {{"close", PL_METHOD(pool_close), METH_NOARGS, NULL}, {0}};

PyType_Spec pl_pool_spec = {
    .name = "pyloop._core.Pool",
    .basicsize = sizeof(pl_pool),
    .flags = PL_INTERNAL_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_traverse, pool_traverse},
                             {Py_tp_finalize, pool_finalize},
                             {Py_tp_dealloc, pool_dealloc},
                             {Py_tp_methods, methods},
                             {0}},
};
