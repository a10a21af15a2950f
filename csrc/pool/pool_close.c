/* Dropping a pool's jobs, and the end of the pool.
 *
 * A job lives until libuv gives it back, even if the loop is closed first: closing never waits, and
 * leaves running jobs to a thread that does. */
#include "loop/watch.h"
#include "pool/exit.h"
#include "pool/internal.h"
#include "pool/stats.h"
#include "pool/threads.h"

/* Runs no Python code, so nothing can begin between one job's withdrawal and the next's. */
static void withdraw_all(pl_pool *pool)
{
    for (pl_job *job = pool->first; job != NULL; job = job->next) {
        bool may_cancel = !job->kind->must_finish && !job->is_dropped;
        job->is_dropped = true;
        if (job->stage == PL_JOB_IN_LIBUV && may_cancel && !pl_pool_is_inherited(pool) &&
            uv_cancel((uv_req_t *)&job->request) == 0) {
            pl_stats_count_withdrawn();
            pl_threads_count_jobs(-1);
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
    pl_pool *pool = pl_pool_of(loop);
    if (pool == NULL || pool->is_closed) {
        return 0;
    }
    withdraw_all(pool);
    return cancel_handles(pool);
}

static void forget_all(pl_pool *pool)
{
    pl_pool_close_inbox(pool);
    while (pool->first != NULL) {
        pl_pool_forget(pool, pool->first);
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
    if (pl_exit_has_begun()) {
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
    if (pl_pool_is_inherited(pool)) {
        pl_pool_disown_inherited_jobs(pool);
    } else if (pool->inbox != NULL) {
        pl_watch_stop(pool->loop, pool->inbox->fd, PL_READ);
    }
    while (pl_line_pop(&pool->waiting) != NULL) {
        pl_stats_count_withdrawn();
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
