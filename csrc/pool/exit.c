#include "pool/exit.h"
#include "pool/standard_fds.h"
#include "pool/threads.h"

#include <stdatomic.h>
#include <uv.h>

static atomic_ulong exiting_thread; /* the one that runs the exit handlers, or 0 */

bool pl_exit_has_begun(void)
{
    return exiting_thread != 0;
}

/* Exit handlers that run after ours may still use the pool; daemon threads may not. */
int pl_exit_check_in_time(void)
{
    if (pl_exit_has_begun() &&
        (exiting_thread != PyThread_get_thread_ident() || !Py_IsInitialized())) {
        PyErr_SetString(PyExc_RuntimeError,
                        "cannot use the thread pool after interpreter shutdown");
        return -1;
    }
    return 0;
}

/* A thread that asks for the GIL after finalization has begun never returns, and libuv would wait
 * for it for ever. */
static PyObject *on_python_exit(PyObject *module, PyObject *unused)
{
    exiting_thread = PyThread_get_thread_ident();
    return pl_none_unless_failed(pl_threads_wait());
}

int pl_exit_register(void)
{
    static PyMethodDef definition = {"finish_pool_jobs", on_python_exit, METH_NOARGS, NULL};
    PyObject *add = pl_import("atexit", "register");
    PyObject *hook = add == NULL ? NULL : PyCFunction_New(&definition, NULL);
    int status = hook == NULL ? -1 : pl_discard(PyObject_CallOneArg(add, hook));
    Py_XDECREF(hook);
    Py_XDECREF(add);
    return status;
}

static void do_nothing(uv_work_t *request)
{
}

void pl_exit_replace_inherited_threads(void)
{
    static uv_loop_t uv;
    static uv_work_t request;
    if (pl_threads_are_inherited()) {
        pl_standard_fds_occupy();
        if (uv_loop_init(&uv) == 0) {
            uv_queue_work(&uv, &request, do_nothing, NULL);
        }
        pl_standard_fds_vacate();
    }
}
