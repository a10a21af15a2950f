/* libuv has one pool for the process, so this file's state is global by nature. */
#include "pool/threads.h"
#include "base/poller.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

enum { DEFAULT_SIZE = 4, MAX_SIZE = 1024, STANDARD_FDS = 3 };

static atomic_uint fixed_size; /* 0 until this process opens an inbox */
static atomic_llong queued, busy, completed, total_wait_ns, longest_wait_ns, in_libuv;
static atomic_ulong exiting_thread;
static atomic_bool was_started, has_own_threads;

static pthread_mutex_t inboxes_lock = PTHREAD_MUTEX_INITIALIZER; /* held across a fork */
static pl_inbox *inboxes;
static unsigned occupied; /* a bit for each standard descriptor; guarded by that lock too */

/* libuv 1.44 aborts when it closes descriptor 0, 1 or 2, so it must never be given one. */
static void occupy_standard_fds(void)
{
    int fd;
    while ((fd = open("/", O_RDONLY | O_CLOEXEC)) >= 0 && fd < STANDARD_FDS) {
        occupied |= 1U << fd;
    }
    if (fd >= 0) {
        close(fd);
    }
}

static void vacate_standard_fds(void)
{
    for (int fd = 0; fd < STANDARD_FDS; fd++) {
        if (occupied & 1U << fd) {
            close(fd);
        }
    }
    occupied = 0;
}

static void lock_inboxes(void)
{
    pthread_mutex_lock(&inboxes_lock);
}

static void unlock_inboxes(void)
{
    pthread_mutex_unlock(&inboxes_lock);
}

/* A child has none of its parent's threads or jobs. A pipe with no writer takes the place of each
 * inbox's descriptor, which cuts it off from the parent's and wakes whoever watches it. */
static void on_fork_in_child(void)
{
    int ends[2];
    if (inboxes != NULL && pipe(ends) == 0) {
        for (pl_inbox *inbox = inboxes; inbox != NULL; inbox = inbox->next) {
            dup2(ends[0], inbox->fd);
            fcntl(inbox->fd, F_SETFD, FD_CLOEXEC);
        }
        close(ends[0]);
        close(ends[1]);
    }
    inboxes = NULL;
    queued = busy = completed = total_wait_ns = longest_wait_ns = in_libuv = 0;
    fixed_size = 0;
    has_own_threads = false;
    vacate_standard_fds();
    unlock_inboxes();
}

static void do_nothing(uv_work_t *request)
{
}

/* libuv joins its threads after this. In a child that never used the pool those are the parent's,
 * and joining them would crash, so have it start new ones. */
static void on_process_exit(void)
{
    static uv_loop_t uv;
    static uv_work_t request;
    if (was_started && !has_own_threads) {
        occupy_standard_fds();
        if (uv_loop_init(&uv) == 0) {
            uv_queue_work(&uv, &request, do_nothing, NULL);
        }
        vacate_standard_fds();
    }
}

/* The first uv_loop_init() registers a fork handler that opens descriptors. Handlers run in a
 * child in the order they were registered, so ours go on either side of it. */
static void on_first_use(void)
{
    uv_loop_t uv;
    pthread_atfork(NULL, NULL, occupy_standard_fds);
    lock_inboxes();
    occupy_standard_fds();
    if (uv_loop_init(&uv) == 0) {
        uv_loop_close(&uv);
    }
    vacate_standard_fds();
    unlock_inboxes();
    pthread_atfork(lock_inboxes, unlock_inboxes, on_fork_in_child);
    atexit(on_process_exit);
}

static int start_inbox(pl_inbox *inbox)
{
    int status = uv_loop_init(&inbox->uv);
    if (status < 0) {
        return status;
    }
    status = uv_async_init(&inbox->uv, &inbox->keeper, NULL);
    if (status < 0) {
        uv_loop_close(&inbox->uv);
        return status;
    }
    uv_run(&inbox->uv, UV_RUN_NOWAIT); /* libuv registers its descriptors only when it runs */
    inbox->fd = uv_backend_fd(&inbox->uv);
    inbox->forks = pl_fork_count();
    inbox->next = inboxes;
    inboxes = inbox;
    return 0;
}

/* Short of descriptors, uv_loop_init() aborts or leaks, depending on how far it gets. */
static int check_spare_fds(void)
{
    int ends[4][2], count = 0, status = 0;
    while (status == 0 && count < 4) {
        status = pipe(ends[count]) < 0 ? -errno : 0;
        count += status == 0;
    }
    while (count-- > 0) {
        close(ends[count][0]);
        close(ends[count][1]);
    }
    return status;
}

pl_inbox *pl_inbox_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pl_inbox *inbox = calloc(1, sizeof *inbox);
    if (inbox == NULL) {
        return (pl_inbox *)PyErr_NoMemory();
    }
    int status = check_spare_fds();
    if (status == 0) {
        pthread_once(&once, on_first_use);
        lock_inboxes();
        occupy_standard_fds();
        status = start_inbox(inbox);
        vacate_standard_fds();
        unlock_inboxes();
    }
    if (status < 0) {
        free(inbox);
        return (pl_inbox *)pl_raise_errno(-status);
    }
    fixed_size = pl_threads_size();
    return inbox;
}

bool pl_inbox_is_inherited(const pl_inbox *inbox)
{
    return inbox->forks != pl_fork_count();
}

void pl_inbox_close(pl_inbox *inbox)
{
    if (pl_inbox_is_inherited(inbox)) {
        /* Its lock may belong to a thread that is not here, so libuv cannot close the rest. */
        free(inbox);
        return;
    }
    lock_inboxes();
    pl_inbox **link = &inboxes;
    while (*link != inbox) {
        link = &(*link)->next;
    }
    *link = inbox->next;
    unlock_inboxes();
    uv_close((uv_handle_t *)&inbox->keeper, NULL);
    uv_run(&inbox->uv, UV_RUN_NOWAIT);
    uv_loop_close(&inbox->uv);
    free(inbox);
}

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

PyObject *pl_threads_stats(void)
{
    return Py_BuildValue("ILLLLL", pl_threads_size(), atomic_load(&busy), atomic_load(&queued),
                         atomic_load(&completed), atomic_load(&total_wait_ns),
                         atomic_load(&longest_wait_ns));
}

bool pl_threads_have_room(void)
{
    return in_libuv < pl_threads_size();
}

void pl_threads_count_queued(void)
{
    queued++;
}

void pl_threads_count_withdrawn(void)
{
    queued--;
}

void pl_threads_count_begun(int64_t waited_ns)
{
    queued--;
    busy++;
    total_wait_ns += waited_ns;
    long long longest = longest_wait_ns;
    while (waited_ns > longest &&
           !atomic_compare_exchange_weak(&longest_wait_ns, &longest, waited_ns)) {
    }
}

void pl_threads_count_ended(void)
{
    busy--;
    completed++;
}

void pl_threads_delay_exit(int change)
{
    in_libuv += change;
    if (!has_own_threads) {
        was_started = has_own_threads = true;
    }
}

bool pl_threads_are_exiting(void)
{
    return exiting_thread != 0;
}

/* Exit handlers that run after ours may still use the pool; daemon threads may not. */
int pl_threads_check_open(void)
{
    if (pl_threads_are_exiting() &&
        (exiting_thread != PyThread_get_thread_ident() || !Py_IsInitialized())) {
        PyErr_SetString(PyExc_RuntimeError,
                        "cannot use the thread pool after interpreter shutdown");
        return -1;
    }
    return 0;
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

/* A thread that asks for the GIL after finalization has begun never returns, and libuv would wait
 * for it for ever. */
static PyObject *on_python_exit(PyObject *module, PyObject *unused)
{
    exiting_thread = PyThread_get_thread_ident();
    return pl_none_unless_failed(pl_threads_wait());
}

int pl_threads_exec(PyObject *module)
{
    static PyMethodDef definition = {"finish_pool_jobs", on_python_exit, METH_NOARGS, NULL};
    PyObject *add = pl_import("atexit", "register");
    PyObject *hook = add == NULL ? NULL : PyCFunction_New(&definition, NULL);
    int status = hook == NULL ? -1 : pl_discard(PyObject_CallOneArg(add, hook));
    Py_XDECREF(hook);
    Py_XDECREF(add);
    return status;
}
