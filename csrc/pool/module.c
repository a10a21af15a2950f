/* The thread pool's functions. Those that submit a job begin with the same three arguments: the
 * public function that users called, their callback or None, and a converter or None. */
#include "pool/internal.h"
#include "pool/exit.h"
#include "pool/stats.h"

typedef struct {
    PyObject *function, *callback, *convert;
} request;

static pl_loop *check_request(const request *asked)
{
    pl_loop *loop = pl_loop_find_running();
    if (loop != NULL && (asked->callback == Py_None || PyCallable_Check(asked->callback))) {
        return loop;
    }
    PyObject *name = PyObject_GetAttrString(asked->function, "__name__");
    const char *text = name == NULL ? NULL : PyUnicode_AsUTF8(name);
    if (text != NULL && pl_loop_running(text) != NULL) {
        pl_check_callable(asked->callback, text);
    }
    Py_XDECREF(name);
    return NULL;
}

/* Makes a job about `subject`, which is a function or a path. */
static pl_job *begin(pl_loop *loop, const request *asked, const pl_job_kind *kind,
                     PyObject *subject)
{
    pl_job *job = pl_job_new(loop, kind, asked->function, asked->callback);
    if (job != NULL) {
        job->convert = asked->convert == Py_None ? NULL : Py_NewRef(asked->convert);
        job->subject = Py_NewRef(subject);
    }
    return job;
}

/* Steals the job, and returns its promise or None. */
static PyObject *submit(pl_loop *loop, pl_job *job, bool is_complete)
{
    PyObject *result = NULL;
    if (is_complete && pl_pool_submit(loop, job) == 0) {
        result = pl_or_none(job->promise);
    } else {
        Py_CLEAR(job->handle);
    }
    Py_DECREF(job);
    return result;
}

static PyObject *pool_call(PyObject *module, PyObject *args)
{
    static const pl_job_kind *const kinds[] = {&pl_call_job, &pl_file_call_job, &pl_lookup_job};
    request asked;
    PyObject *function, *arguments;
    unsigned char kind;
    if (!PyArg_ParseTuple(args, "OOObOO!", &asked.function, &asked.callback, &asked.convert, &kind,
                          &function, &PyTuple_Type, &arguments)) {
        return NULL;
    }
    if (kind >= Py_ARRAY_LENGTH(kinds)) {
        return PyErr_Format(PyExc_ValueError, "there is no kind of job numbered %d", kind);
    }
    pl_loop *loop = check_request(&asked);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_job *job = begin(loop, &asked, kinds[kind], function);
    if (job == NULL) {
        return NULL;
    }
    job->input = Py_NewRef(arguments);
    return submit(loop, job, PL_SET(job->context, PyContext_CopyCurrent()));
}

typedef struct {
    request asked;
    PyObject *path, *data;
    pl_file_options options;
} file_request;

static PyObject *submit_file(const pl_job_kind *kind, const file_request *file)
{
    pl_loop *loop = check_request(&file->asked);
    PyObject *path = loop == NULL ? NULL : PyOS_FSPath(file->path), *encoded = NULL;
    if (path == NULL || !PyUnicode_FSConverter(path, &encoded)) {
        Py_XDECREF(path);
        return NULL;
    }
    PL_LOCK(loop);
    pl_job *job = begin(loop, &file->asked, kind, path);
    Py_DECREF(path);
    if (job == NULL) {
        Py_DECREF(encoded);
        return NULL;
    }
    job->path = encoded;
    job->input = Py_XNewRef(file->data);
    job->options = file->options;
    return submit(loop, job, true);
}

static PyObject *pool_read_file(PyObject *module, PyObject *args)
{
    file_request file = {0};
    return PyArg_ParseTuple(args, "OOOO", &file.asked.function, &file.asked.callback,
                            &file.asked.convert, &file.path)
               ? submit_file(&pl_read_file_job, &file)
               : NULL;
}

static PyObject *pool_write_file(PyObject *module, PyObject *args)
{
    file_request file = {0};
    return PyArg_ParseTuple(args, "OOOOSii", &file.asked.function, &file.asked.callback,
                            &file.asked.convert, &file.path, &file.data, &file.options.flags,
                            &file.options.mode)
               ? submit_file(&pl_write_file_job, &file)
               : NULL;
}

static PyObject *pool_stat(PyObject *module, PyObject *args)
{
    file_request file = {0};
    return PyArg_ParseTuple(args, "OOOOp", &file.asked.function, &file.asked.callback,
                            &file.asked.convert, &file.path, &file.options.follows_links)
               ? submit_file(&pl_stat_job, &file)
               : NULL;
}

static PyObject *pool_stats(PyObject *module, PyObject *unused)
{
    return pl_stats_read();
}

static PyObject *pool_jobs(PyObject *module, PyObject *object)
{
    pl_loop *loop = pl_loop_cast(PyModule_GetState(module), object);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    return pl_pool_resources(loop);
}

static PyObject *drop_pool_jobs(PyObject *module, PyObject *object)
{
    pl_loop *loop = pl_loop_cast(PyModule_GetState(module), object);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    if (loop->thread != 0 && loop != pl_loop_find_running()) {
        return PyErr_Format(PyExc_RuntimeError, "the loop is running in another thread");
    }
    return pl_none_unless_failed(pl_pool_drop(loop));
}

static PyMethodDef functions[] = {
    {"pool_call", pool_call, METH_VARARGS, NULL},
    {"pool_read_file", pool_read_file, METH_VARARGS, NULL},
    {"pool_write_file", pool_write_file, METH_VARARGS, NULL},
    {"pool_stat", pool_stat, METH_VARARGS, NULL},
    {"pool_stats", pool_stats, METH_NOARGS, NULL},
    {"pool_jobs", pool_jobs, METH_O, NULL},
    {"drop_pool_jobs", drop_pool_jobs, METH_O, NULL},
    {0},
};

int pl_pool_exec(PyObject *module)
{
    pl_pool_state *state = pl_state_create(module, PL_PART_POOL, sizeof *state);
    bool done = state != NULL &&
                PL_SET(state->pool_type, pl_type_add(module, &pl_pool_spec, NULL)) &&
                PL_SET(state->job_type, pl_type_add(module, &pl_job_spec, NULL)) &&
                PL_SET(state->start_thread, pl_import("_thread", "start_new_thread")) &&
                pl_exit_register() == 0;
    return done ? PyModule_AddFunctions(module, functions) : -1;
}
