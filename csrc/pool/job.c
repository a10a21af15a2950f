#include "pool/job.h"
#include "base/time.h"
#include "pool/exit.h"
#include "pool/stats.h"
#include "pool/threads.h"
#include "promise/promise.h"

bool pl_job_is_abandoned(const pl_job *job)
{
    return !job->kind->must_finish && (job->is_dropped || (pl_exit_has_begun() && !job->is_late));
}

void pl_job_work(uv_work_t *request)
{
    pl_job *job = request->data;
    if (pl_job_is_abandoned(job)) {
        job->error_number = ECANCELED;
        pl_stats_count_withdrawn();
    } else {
        pl_stats_count_begun(pl_real_ns() - job->queued_ns);
        job->kind->work(job);
        pl_stats_count_ended();
    }
    pl_threads_count_jobs(-1);
}

static void call_function(pl_job *job)
{
    if (!pl_threads_enter_python()) {
        job->error_number = ENOMEM;
        return;
    }
    if (PyContext_Enter(job->context) == 0) {
        job->result = PyObject_Call(job->subject, job->input, NULL);
        if (PyContext_Exit(job->context) < 0) {
            Py_CLEAR(job->result);
        }
    }
    job->error = PyErr_GetRaisedException();
    pl_threads_leave_python();
}

const pl_job_kind pl_call_job = {.resource = "PoolJob", .work = call_function};
const pl_job_kind pl_file_call_job = {
    .resource = "FSReqCallback", .must_finish = true, .work = call_function};
const pl_job_kind pl_lookup_job = {
    .resource = "GetAddrInfoReqWrap", .is_slow = true, .work = call_function};

/* Returns the job's result as a new reference, or raises its error. */
static PyObject *take_outcome(pl_loop *loop, pl_job *job)
{
    if (job->error != NULL) {
        PyErr_SetRaisedException(Py_NewRef(job->error));
        return NULL;
    }
    if (job->error_number == ENOMEM) {
        return PyErr_NoMemory();
    }
    if (job->error_number != 0) {
        errno = job->error_number;
        return PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, job->path ? job->subject : NULL);
    }
    PyObject *result = job->kind->finish != NULL ? job->kind->finish(job) : pl_or_none(job->result);
    if (result != NULL && job->convert != NULL) {
        Py_SETREF(result, pl_loop_call(loop, job->convert, &result, 1));
    }
    return result;
}

static int deliver(pl_handle *handle, PyObject *callback, PyObject *const *args, size_t count)
{
    pl_loop *loop = handle->loop;
    pl_job *job = count == 1 ? pl_job_cast(loop, args[0]) : NULL;
    if (job == NULL || job->stage != PL_JOB_FINISHED) {
        PyErr_SetString(PyExc_RuntimeError, "this handle does not hold a finished job");
        return -1;
    }
    PyObject *result = take_outcome(loop, job);
    if (result == NULL && pl_error_is_exit()) {
        return -1;
    }
    PyObject *error = result == NULL ? PyErr_GetRaisedException() : NULL;
    int status;
    if (job->promise == NULL) {
        PyObject *outcome[] = {error ? error : Py_None, result ? result : Py_None};
        status = pl_discard(pl_loop_call(loop, callback, outcome, 2));
    } else {
        status = error != NULL ? pl_promise_reject((pl_promise *)job->promise, error)
                               : pl_promise_fulfill((pl_promise *)job->promise, result);
    }
    Py_XDECREF(error);
    Py_XDECREF(result);
    return status;
}

pl_job *pl_job_new(pl_loop *loop, const pl_job_kind *kind, PyObject *function, PyObject *callback)
{
    static const pl_op op = {.queue = PL_QUEUE_POOL, .run = deliver};
    pl_pool_state *state = loop->state->parts[PL_PART_POOL];
    pl_job *job = (pl_job *)PyType_GenericAlloc(state->job_type, 0);
    if (job == NULL) {
        return NULL;
    }
    job->kind = kind;
    job->request.data = job;
    job->is_late = pl_exit_has_begun();
    bool has_callback = callback != Py_None;
    PyObject *target = has_callback ? callback : function;
    bool done =
        (has_callback || PL_SET(job->promise, (PyObject *)pl_promise_new(loop))) &&
        PL_SET(job->handle, pl_handle_new(loop, NULL, &op, target, (PyObject **)&job, 1, NULL));
    if (!done) {
        Py_DECREF(job);
        return NULL;
    }
    pl_handle_track(job->handle);
    return job;
}

static int job_traverse(PyObject *self, visitproc visit, void *arg)
{
    pl_job *job = (pl_job *)self;
    PyObject *held[] = {job->subject, job->input,  job->context, job->convert,
                        job->promise, job->result, job->error,   (PyObject *)job->handle};
    Py_VISIT(Py_TYPE(self));
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++) {
        Py_VISIT(held[i]);
    }
    return 0;
}

/* There is no tp_clear: only its pool and its handle refer to a job, and they let go. */
static void job_dealloc(PyObject *self)
{
    pl_job *job = (pl_job *)self;
    PyObject_GC_UnTrack(self);
    PyObject *held[] = {
        job->subject, job->input, job->context, job->convert, job->promise,
        job->result,  job->error, job->path,    job->head,    (PyObject *)job->handle};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++) {
        Py_XDECREF(held[i]);
    }
    free(job->buffer);
    pl_object_free(self);
}

PyType_Spec pl_job_spec = {
    .name = "pyloop._core.PoolJob",
    .basicsize = sizeof(pl_job),
    .flags = PL_INTERNAL_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_traverse, job_traverse}, {Py_tp_dealloc, job_dealloc}, {0}},
};
