/* The interpreter, linked with a sanitizer's runtime. Unlike LD_PRELOAD, this reaches each Python
 * subprocess of the tests and no other program. */
#include <Python.h>

static pid_t first_process;

static const char NOTE_DAEMONS[] =
    "import _thread, atexit, posix\n"
    "atexit.register(lambda: _thread._count() and posix.putenv('HAS_DAEMON_THREADS', '1'))";

/* CPython abandons its locks in a forked child, at exit all that daemon threads hold, and
 * everything if C calls exit(). */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return getpid() != first_process || getenv("HAS_DAEMON_THREADS") != NULL || Py_IsInitialized();
}

static void check(PyStatus status)
{
    if (PyStatus_Exception(status)) {
        Py_ExitStatusException(status);
    }
}

int main(int count, char **arguments)
{
    first_process = getpid();
    PyPreConfig early;
    PyPreConfig_InitPythonConfig(&early);
#ifndef Py_GIL_DISABLED
    early.allocator = PYMEM_ALLOCATOR_MALLOC; /* PYTHONMALLOC=malloc, whatever the environment */
#endif
    check(Py_PreInitializeFromBytesArgs(&early, count, arguments));

    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    check(PyConfig_SetBytesArgv(&config, count, arguments));
    check(Py_InitializeFromConfig(&config));
    PyConfig_Clear(&config);

    PyObject *globals = PyDict_New();
    PyObject *result = globals ? PyRun_String(NOTE_DAEMONS, Py_file_input, globals, globals) : NULL;
    if (result == NULL) {
        Py_FatalError("could not register the exit hook");
    }
    Py_DECREF(result);
    Py_DECREF(globals);
    return Py_RunMain();
}
