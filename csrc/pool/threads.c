#include "pool/threads.h"

#include <stdatomic.h>
#include <uv.h>

enum { DEFAULT_SIZE = 4, MAX_SIZE = 1024 };

static atomic_uint fixed_size; /* 0 until this process opens an inbox */
static atomic_llong in_libuv;
static atomic_bool was_started, has_own_threads;

/* libuv does not tell, so this reads the variable as libuv does. */
unsigned pl_threads_size(void)
{
    if (fixed_size != 0) {
        return fixed_size;
    }
    const char *text = getenv("UV_THREADPOOL_SIZE");
    unsigned size = text == NULL ? DEFAULT_SIZE : (unsigned)strtol(text, NULL, 10);
    return size == 0 ? 1 : Py_MIN(size, MAX_SIZE);
}

void pl_threads_fix_size(void)
{
    fixed_size = pl_threads_size();
}

void pl_threads_forget_parent(void)
{
    in_libuv = 0;
    fixed_size = 0;
    has_own_threads = false;
}

bool pl_threads_are_inherited(void)
{
    return was_started && !has_own_threads;
}

bool pl_threads_have_room(void)
{
    return in_libuv < pl_threads_size();
}

void pl_threads_count_jobs(int change)
{
    in_libuv += change;
    if (!has_own_threads) {
        was_started = has_own_threads = true;
    }
}

int pl_threads_wait(void)
{
    while (in_libuv > 0) {
        Py_BEGIN_ALLOW_THREADS
        uv_sleep(1);
        Py_END_ALLOW_THREADS
        if (PyErr_CheckSignals() < 0) {
            return -1;
        }
    }
    return 0;
}

/* PyGILState_Ensure() would end the process if it ran out of memory. */
bool pl_threads_enter_python(void)
{
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread == NULL) {
        thread = PyThreadState_New(PyInterpreterState_Main());
    }
    if (thread != NULL) {
        PyEval_RestoreThread(thread);
    }
    return thread != NULL;
}

/* Keeping the thread's state saves making one for each job. Without a GIL it would also keep
 * results in memory, because an idle thread does not free the objects that it made. */
void pl_threads_leave_python(void)
{
#ifdef Py_GIL_DISABLED
    PyThreadState_Clear(PyThreadState_Get());
    PyThreadState_DeleteCurrent();
#else
    PyEval_SaveThread();
#endif
}
