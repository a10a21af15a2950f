/* One run_in_executor() call: run by a worker, then delivered by a callback on its loop.
 *
 * The worker looks at the future before it starts, so cancelling needs no done callback. */
#include "loop/handle.h"
#include "executor/executor.h"

pl_executor_job *pl_executor_job_new(pl_executor_state *shared, pl_loop *loop, PyObject *holds,
                                     PyObject *function, PyObject *args)
{
    pl_executor_job *job = (pl_executor_job *)PyType_GenericAlloc(shared->job_type, 0);
    if (job == NULL) {
        return NULL;
    }
    job->shared = shared;
    job->loop = (pl_loop *)Py_NewRef(loop);
    job->holds = Py_NewRef(holds);
    job->function = Py_NewRef(function);
    job->args = Py_NewRef(args);
    PL_LOCK(loop);
    job->future = pl_loop_create_future(loop);
    if (job->future == NULL || pl_bell_install(loop, shared) < 0 ||
        PyDict_SetItem(holds, job->future, shared->names.ExecutorJob) < 0) {
        Py_CLEAR(job);
    }
    return job;
}

void pl_executor_job_release_hold(pl_executor_job *job)
{
    if (PyDict_DelItem(job->holds, job->future) < 0) {
        PyErr_Clear(); /* closing the loop released it */
    }
}

static int is_cancelled(pl_executor_job *job)
{
    return pl_truth(PyObject_CallMethodNoArgs(job->future, job->shared->names.cancelled));
}

/* Takes the call out of the job, so that it happens once. Returns new references, or NULLs. */
static PyObject *take_call(pl_executor_job *job, PyObject **args)
{
    PyObject *function;
    Py_BEGIN_CRITICAL_SECTION(job);
    function = job->function;
    *args = job->args;
    job->function = job->args = NULL;
    Py_END_CRITICAL_SECTION();
    return function;
}

void pl_executor_job_run(pl_executor_job *job)
{
    PyObject *args, *function = take_call(job, &args);
    if (function == NULL) {
        return;
    }
    if (is_cancelled(job) == 0) {
        job->result = PyObject_Call(function, args, NULL);
    }
    job->error = PyErr_GetRaisedException();
    Py_DECREF(function);
    Py_DECREF(args);
}

static int deliver(pl_handle *handle, PyObject *callback, PyObject *const *args, size_t count)
{
    pl_executor_state *shared = handle->loop->state->parts[PL_PART_EXECUTOR];
    pl_executor_job *job = (pl_executor_job *)callback;
    pl_executor_job_release_hold(job);
    int cancelled = is_cancelled(job);
    if (cancelled != 0) {
        return cancelled < 0 ? -1 : 0;
    }
    PyObject *call[] = {(PyObject *)job->loop, job->future, job->result ? job->result : job->error};
    if (job->error != NULL) {
        return pl_discard(pl_loop_call_method(handle->loop, shared->names._fail_job, call, 3));
    }
    return pl_discard(job->result != NULL
                          ? pl_loop_call_method(handle->loop, shared->names.set_result, call + 1, 2)
                          : pl_loop_call_method(handle->loop, shared->names.cancel, call + 1, 1));
}

static PyObject *delivery_target(pl_handle *handle)
{
    pl_executor_job *job = (pl_executor_job *)handle->callback;
    return PyObject_GetAttrString(job->future, job->error    ? "set_exception"
                                               : job->result ? "set_result"
                                                             : "cancel");
}

pl_wakeup pl_executor_job_finish(pl_executor_job *job)
{
    static const pl_op op = {.queue = PL_QUEUE_READY, .run = deliver, .target = delivery_target};
    pl_loop *loop = (pl_loop *)Py_NewRef(job->loop);
    pl_wakeup wakeup = {0};
    {
        PL_LOCK(loop);
        if (pl_schedule(loop, &loop->ready, &op, (PyObject *)job, NULL, 0, NULL) == 0) {
            Py_CLEAR(job); /* the handle has it, so this runs no finalizer */
            wakeup = pl_wakeup_claim(loop);
        } else if (loop->closed) {
            PyErr_Clear();
        }
    }
    if (job != NULL) {
        if (PyErr_Occurred()) {
            PyErr_WriteUnraisable((PyObject *)job);
        }
        pl_executor_job_release_hold(job);
        Py_DECREF(job);
    }
    Py_DECREF(loop); /* not the last reference to one that was asleep */
    return wakeup;
}

/* What ThreadPoolExecutor asks of a work item that it took with get_nowait(). */

static PyObject *job_run(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    pl_executor_job_run((pl_executor_job *)self);
    pl_wakeup wakeup = pl_executor_job_finish((pl_executor_job *)Py_NewRef(self));
    pl_wakeup_ring(&wakeup);
    Py_RETURN_NONE;
}

static PyObject *job_cancel(PyObject *self, PyObject *unused)
{
    PyObject *args, *function = take_call((pl_executor_job *)self, &args);
    if (function == NULL) {
        Py_RETURN_NONE;
    }
    Py_DECREF(function);
    Py_DECREF(args);
    return job_run(self, NULL, 0);
}

static PyObject *job_future(PyObject *self, void *unused)
{
    return Py_NewRef(self);
}

static int job_traverse(PyObject *self, visitproc visit, void *arg)
{
    pl_executor_job *job = (pl_executor_job *)self;
    PyObject *owned[] = {(PyObject *)Py_TYPE(self),
                         (PyObject *)job->loop,
                         job->holds,
                         job->future,
                         job->function,
                         job->args,
                         job->result,
                         job->error};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(owned); i++) {
        Py_VISIT(owned[i]);
    }
    return 0;
}

/* There is no tp_clear: only a queue or a handle holds a job, and clearing those breaks a cycle. */
static void job_dealloc(PyObject *self)
{
    pl_executor_job *job = (pl_executor_job *)self;
    PyObject_GC_UnTrack(self);
    Py_XDECREF(job->function);
    Py_XDECREF(job->args);
    Py_XDECREF(job->result);
    Py_XDECREF(job->error);
    Py_XDECREF(job->future);
    Py_XDECREF(job->holds);
    Py_XDECREF(job->loop);
    pl_object_free(self);
}

static PyMethodDef methods[] = {
    {"run", PL_METHOD(job_run), METH_FASTCALL, NULL},
    {"cancel", job_cancel, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {{"future", job_future, NULL, NULL, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_tp_traverse, job_traverse},
    {Py_tp_dealloc, job_dealloc},
    {0},
};

PyType_Spec pl_executor_job_spec = {
    .name = "pyloop._core.ExecutorJob",
    .basicsize = sizeof(pl_executor_job),
    .flags = PL_INTERNAL_FLAGS,
    .slots = slots,
};
