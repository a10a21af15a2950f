/* Starting a child in the usual way: standard streams only, all other descriptors closed.
 *
 * The child borrows our memory until it executes, so it makes nothing but system calls. It leaves
 * any failure there, which spares us a wait for the pipe that Popen learns of failure through. */
#include "parts.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { STREAMS = 3, REPORT_FD = 3, FAILED_STATUS = 255 };

typedef enum { STEP_SETUP, STEP_DIRECTORY, STEP_PROGRAM } step;

typedef struct {
    int error;
    step step;
} failure;

typedef struct {
    char **programs, **args, **environment; /* the last may be NULL, to inherit ours */
    char *directory;                        /* or NULL */
    int streams[STREAMS];                   /* above 2, or -1 to inherit */
    int starts_session;
    int report_fd; /* a pipe to the parent, or -1 */
    sigset_t mask;
    /* Written by the child. An emulator may give it memory of its own; then only the pipe works. */
    volatile bool shares_memory;
    volatile failure failed;
} launch;

static int close_from(unsigned first)
{
#ifdef SYS_close_range
    return (int)syscall(SYS_close_range, first, ~0U, 0);
#else
    errno = ENOSYS;
    return -1;
#endif
}

/* Our handlers must not run in the child, and what Python ignores, other programs expect. */
static void reset_signals(const sigset_t *mask)
{
    struct sigaction standard = {.sa_handler = SIG_DFL}, current;
    for (int number = 1; number < NSIG; number++) {
        if (number == SIGPIPE || number == SIGXFSZ ||
            (sigaction(number, NULL, &current) == 0 && current.sa_handler != SIG_DFL &&
             current.sa_handler != SIG_IGN)) {
            sigaction(number, &standard, NULL);
        }
    }
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

/* Keeps only the standard streams and `report_fd`, which moves next to them. */
static int close_others(int *report_fd)
{
    if (*report_fd < 0) {
        return close_from(STREAMS);
    }
    if (*report_fd != REPORT_FD && dup3(*report_fd, REPORT_FD, O_CLOEXEC) < 0) {
        return -1;
    }
    *report_fd = REPORT_FD;
    return close_from(REPORT_FD + 1);
}

/* Returns only if it fails, with errno set. */
static step become_program(const launch *plan, int *report_fd)
{
    for (int fd = 0; fd < STREAMS; fd++) {
        if (plan->streams[fd] >= 0 && dup2(plan->streams[fd], fd) < 0) {
            return STEP_SETUP;
        }
    }
    if (plan->directory != NULL && chdir(plan->directory) < 0) {
        return STEP_DIRECTORY;
    }
    reset_signals(&plan->mask);
    if ((plan->starts_session && setsid() < 0) || close_others(report_fd) < 0) {
        return STEP_SETUP;
    }
    int telling_error = 0; /* the first that says more than "not here" */
    for (char **program = plan->programs; *program != NULL; program++) {
        execve(*program, plan->args, plan->environment != NULL ? plan->environment : environ);
        if (telling_error == 0 && errno != ENOENT && errno != ENOTDIR) {
            telling_error = errno;
        }
    }
    errno = telling_error != 0 ? telling_error : errno;
    return STEP_PROGRAM;
}

__attribute__((noinline, noreturn)) static void run_child(launch *plan)
{
    int report_fd = plan->report_fd;
    plan->shares_memory = true;
    failure failed = {.step = become_program(plan, &report_fd)};
    failed.error = errno;
    plan->failed = failed;
    if (report_fd >= 0) {
        (void)!write(report_fd, &failed, sizeof failed);
    }
    _exit(FAILED_STATUS);
}

/* A frame of its own, since the child runs on our stack. */
__attribute__((noinline)) static pid_t start_child(launch *plan)
{
    pid_t pid = vfork(); // NOLINT(*.vfork,*-unsafe-functions)
    if (pid == 0) {
        run_child(plan); // NOLINT(*.Vfork)
    }
    return pid;
}

static int open_report_pipe(int ends[2])
{
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return -1;
    }
    if (ends[1] < STREAMS) { /* a standard stream was closed */
        int low = ends[1];
        ends[1] = fcntl(low, F_DUPFD_CLOEXEC, STREAMS);
        close(low);
    }
    if (ends[1] < 0) {
        close(ends[0]);
    }
    return ends[1] < 0 ? -1 : 0;
}

/* Needs no GIL. Returns the running child, or else sets `plan->failed`. */
static pid_t run(launch *plan)
{
    static atomic_bool vfork_shares_memory; /* process-wide by nature, and learnt from a child */
    int ends[2] = {-1, -1};
    if (!vfork_shares_memory && open_report_pipe(ends) < 0) {
        plan->failed.error = errno;
        return -1;
    }
    plan->report_fd = ends[1];
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &plan->mask);
    pid_t pid = start_child(plan);
    failure failed = pid < 0 ? (failure){errno, STEP_SETUP} : plan->failed;
    if (ends[1] >= 0) {
        close(ends[1]);
        if (plan->shares_memory) {
            vfork_shares_memory = true;
        } else if (pid > 0 && read(ends[0], &failed, sizeof failed) <= 0) {
            failed.error = 0;
        }
        close(ends[0]);
    }
    if (pid > 0 && failed.error != 0) {
        waitpid(pid, NULL, 0);
    }
    pthread_sigmask(SIG_SETMASK, &plan->mask, NULL);
    plan->failed = failed;
    return pid;
}

/* Encodes a path-like object; the text lasts as long as the list `kept`. */
static int encode(PyObject *path, PyObject *kept, char **text)
{
    PyObject *bytes;
    if (!PyUnicode_FSConverter(path, (void *)&bytes)) {
        return -1;
    }
    *text = PyBytes_AS_STRING(bytes);
    int status = PyList_Append(kept, bytes);
    Py_DECREF(bytes);
    return status;
}

/* Sets `array`, which the caller frees, to a tuple's encoded items. */
static int encode_all(PyObject *tuple, PyObject *kept, char ***array)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) {
        return -1;
    }
    *array = (char **)PyMem_Calloc((size_t)count + 1, sizeof **array);
    if (*array == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (encode(PyTuple_GET_ITEM(tuple, i), kept, &(*array)[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *spawn(PyObject *module, PyObject *arguments)
{
    launch plan = {0};
    PyObject *programs, *args, *environment, *directory, *result = NULL, *kept = PyList_New(0);
    if (kept != NULL &&
        PyArg_ParseTuple(arguments, "OOOO(iii)p:spawn", &programs, &args, &environment, &directory,
                         &plan.streams[0], &plan.streams[1], &plan.streams[2],
                         &plan.starts_session) &&
        encode_all(programs, kept, &plan.programs) == 0 &&
        encode_all(args, kept, &plan.args) == 0 &&
        (environment == Py_None || encode_all(environment, kept, &plan.environment) == 0) &&
        (directory == Py_None || encode(directory, kept, &plan.directory) == 0)) {
        PyThreadState *thread = PyEval_SaveThread();
        pid_t pid = run(&plan);
        PyEval_RestoreThread(thread);
        result = Py_BuildValue("iii", pid, plan.failed.error, plan.failed.step);
    }
    PyMem_Free((void *)plan.programs);
    PyMem_Free((void *)plan.args);
    PyMem_Free((void *)plan.environment);
    Py_XDECREF(kept);
    return result;
}

static PyObject *can_spawn(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(close_from(~0U) == 0);
}

static PyMethodDef functions[] = {
    {"spawn", spawn, METH_VARARGS, NULL},
    {"can_spawn", can_spawn, METH_NOARGS, NULL},
    {0},
};

int pl_spawn_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
