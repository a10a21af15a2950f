#include "loop/watch.h"
#include "base/time.h"
#include "loop/observer.h"

#include <fcntl.h>

static int raise_errno(void)
{
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

/* A child shares its parent's poller, so any change there would deafen the parent. */
static int own_poller(pl_loop *loop)
{
    if (loop->poller.forks == pl_fork_count() && loop->poller.fd >= 0) {
        return 0;
    }
    pl_poller_close(&loop->poller);
    if (pl_poller_open(&loop->poller) < 0) {
        return -1;
    }
    for (int fd = 0; fd < loop->watch_count; fd++) {
        pl_watch *watch = &loop->watches[fd];
        if (watch->interest != 0) { /* fails only for one that the child has closed */
            pl_poller_set(&loop->poller, fd, watch->tag, watch->interest, false);
        }
    }
    return 0;
}

/* Like pl_watch_find(), but makes room for an open descriptor, and raises for any other. */
static pl_watch *find_or_add(pl_loop *loop, int fd)
{
    if (pl_loop_check_open(loop) < 0) {
        return NULL;
    }
    if (pl_watch_find(loop, fd) == NULL) {
        if (fcntl(fd, F_GETFD) < 0) {
            raise_errno();
            return NULL;
        }
        int count = (int)Py_MIN(64 + ((int64_t)fd * 3 / 2), INT_MAX);
        pl_watch *watches = PyMem_Realloc(loop->watches, count * sizeof *watches);
        if (watches == NULL) {
            PyErr_NoMemory();
            return NULL;
        }
        memset(watches + loop->watch_count, 0, (count - loop->watch_count) * sizeof *watches);
        loop->watches = watches;
        loop->watch_count = count;
    }
    return &loop->watches[fd];
}

static unsigned interest_in(pl_direction direction)
{
    return direction == PL_READ ? PL_READABLE : PL_WRITABLE;
}

static unsigned needed_interest(const pl_watch *watch)
{
    return (watch->handles[PL_READ] ? PL_READABLE : 0) |
           (watch->handles[PL_WRITE] ? PL_WRITABLE : 0);
}

static int tell_poller(pl_loop *loop, int fd, unsigned interest)
{
    pl_watch *watch = &loop->watches[fd];
    if (own_poller(loop) < 0 ||
        pl_poller_set(&loop->poller, fd, watch->tag + 1, interest, watch->interest != 0) < 0) {
        return -1;
    }
    watch->tag++;
    watch->interest = interest;
    return 0;
}

static void discard(pl_handle *handle)
{
    if (handle != NULL) {
        pl_handle_cancel(handle);
        Py_DECREF(handle);
    }
}

static void install(pl_watch *watch, pl_direction direction, pl_handle *handle)
{
    pl_handle *replaced = watch->handles[direction];
    watch->handles[direction] = (pl_handle *)Py_NewRef(handle);
    pl_handle_track(handle);
    pl_handle_set_active(handle, true);
    pl_loop_expect_io(handle->loop);
    discard(replaced);
    pl_observe_schedule(handle);
}

int pl_watch_start(pl_loop *loop, int fd, pl_direction direction, pl_handle *handle)
{
    pl_watch *watch = find_or_add(loop, fd);
    if (watch == NULL) {
        return -1;
    }
    if (tell_poller(loop, fd, needed_interest(watch) | interest_in(direction)) < 0) {
        return raise_errno();
    }
    Py_CLEAR(watch->kept_for);
    install(watch, direction, handle);
    return 0;
}

static bool refers_to(PyObject *reference, PyObject *object)
{
    PyObject *found = NULL;
    if (reference != NULL) {
        PyWeakref_GetRef(reference, &found);
    }
    Py_XDECREF(found);
    return found == object;
}

/* A kept registration is on the edge, so it cannot make the loop spin, and is trusted only for the
 * socket object that it was made for, which holds the descriptor for as long as it is open. */
int pl_watch_await(pl_loop *loop, int fd, pl_direction direction, pl_handle *handle,
                   PyObject *socket)
{
    PyObject *reference = PyWeakref_NewRef(socket, NULL);
    pl_watch *watch = reference == NULL ? NULL : find_or_add(loop, fd);
    if (watch == NULL) {
        Py_XDECREF(reference);
        return -1;
    }
    bool is_kept = refers_to(watch->kept_for, socket);
    if (!is_kept && watch->handles[!direction] != NULL) {
        Py_DECREF(reference); /* the other handle needs to hear for as long as readiness lasts */
        return pl_watch_start(loop, fd, direction, handle);
    }
    unsigned interest = (is_kept ? watch->interest : 0) | interest_in(direction) | PL_ON_EDGE;
    if ((!is_kept || interest != watch->interest) && tell_poller(loop, fd, interest) < 0) {
        raise_errno();
        Py_DECREF(reference);
        return -1;
    }
    Py_XSETREF(watch->kept_for, reference);
    install(watch, direction, handle);
    return 0;
}

bool pl_watch_stop(pl_loop *loop, int fd, pl_direction direction)
{
    pl_watch *watch = pl_watch_find(loop, fd);
    if (watch == NULL || watch->handles[direction] == NULL) {
        return false;
    }
    pl_handle *handle = watch->handles[direction];
    watch->handles[direction] = NULL;
    unsigned interest = needed_interest(watch);
    if (watch->kept_for == NULL && tell_poller(loop, fd, interest) < 0) {
        watch->interest = interest; /* it was closed, which removed it */
    }
    PyObject *file = NULL;
    if (interest == 0) {
        file = watch->file;
        watch->file = NULL;
    }
    discard(handle);
    Py_XDECREF(file);
    return true;
}

int pl_watch_own(pl_loop *loop, int fd, PyObject *transport)
{
    PyObject *reference = PyWeakref_NewRef(transport, NULL);
    pl_watch *watch = reference == NULL ? NULL : find_or_add(loop, fd);
    if (watch == NULL) {
        Py_XDECREF(reference);
        return -1;
    }
    Py_XSETREF(watch->transport, reference);
    return 0;
}

void pl_watch_disown(pl_loop *loop, int fd, PyObject *transport)
{
    pl_watch_stop_own(loop, fd, PL_READ, transport);
    pl_watch_stop_own(loop, fd, PL_WRITE, transport);
    pl_watch *watch = pl_watch_find(loop, fd);
    if (watch != NULL && refers_to(watch->transport, transport)) {
        Py_CLEAR(watch->transport);
    }
}

static bool is_watching(pl_loop *loop, int fd, pl_direction direction, PyObject *transport)
{
    pl_watch *watch = pl_watch_find(loop, fd);
    return watch && watch->handles[direction] && watch->handles[direction]->callback == transport;
}

PL_NOINLINE int pl_watch_start_own(pl_loop *loop, int fd, pl_direction direction, const pl_op *op,
                                   PyObject *transport, PyObject *context)
{
    if (is_watching(loop, fd, direction, transport)) {
        return 0;
    }
    pl_handle *handle = pl_handle_new(loop, NULL, op, transport, NULL, 0, context);
    if (handle == NULL) {
        return -1;
    }
    pl_handle_set_referenced(handle, false);
    int status = pl_watch_start(loop, fd, direction, handle);
    Py_DECREF(handle);
    return status;
}

void pl_watch_stop_own(pl_loop *loop, int fd, pl_direction direction, PyObject *transport)
{
    if (is_watching(loop, fd, direction, transport)) {
        pl_watch_stop(loop, fd, direction);
    }
}

static int collect(pl_loop *loop, pl_event event, pl_direction direction)
{
    pl_watch *watch = pl_watch_find(loop, event.fd);
    if (watch == NULL || watch->handles[direction] == NULL ||
        !(event.ready & interest_in(direction))) {
        return 0;
    }
    /* It may be another file's. Nothing is lost, as each new registration reports afresh. */
    if (watch->tag != event.tag) {
        return 0;
    }
    pl_handle *handle = watch->handles[direction];
    if (handle->cancelled) {
        pl_watch_stop(loop, event.fd, direction);
        return 0;
    }
    if (handle->op->collect == NULL) {
        return pl_handle_enqueue(handle, &loop->ready);
    }
    Py_INCREF(handle);
    int status = handle->op->collect(handle);
    Py_DECREF(handle);
    return status;
}

/* A thread that waits for the GIL asks for it only after 5 ms in which it was not released, and is
 * too slow to catch a release as short as a poll. So a loop that stays busy keeps it, and is made
 * to hand it over. The rare release is for callbacks that are all C, which nothing interrupts. */
static bool should_release_gil(pl_loop *loop, int64_t timeout_ns)
{
    int64_t now_ns = timeout_ns != 0 ? 0 : pl_rough_ns();
    if (timeout_ns != 0 || loop->busy_since_ns == 0) {
        loop->busy_since_ns = loop->released_gil_ns = now_ns;
    }
    if (now_ns != loop->busy_since_ns && now_ns - loop->released_gil_ns < 50 * PL_NS_PER_MS) {
        return false;
    }
    loop->released_gil_ns = now_ns;
    return true;
}

static int wait_for_events(pl_loop *loop, int64_t timeout_ns)
{
    bool releases_gil = should_release_gil(loop, timeout_ns);
    bool offers_gil = loop->has_eager_worker && timeout_ns != 0;
    bool lingers = offers_gil && pl_spin_is_worthwhile(&loop->spin);
    loop->has_eager_worker &= !offers_gil;
    if (lingers) {
        pl_poller_listen(&loop->poller);
    }
    int64_t began_ns = timeout_ns != 0 ? pl_real_ns() : 0;
    loop->is_asleep = timeout_ns != 0;
    __atomic_store_n(&loop->asleep_since_ns, began_ns, __ATOMIC_RELAXED);
    int depth = pl_lock_suspend(&loop->lock);
    PyThreadState *detached = releases_gil ? PyEval_SaveThread() : NULL;
    if (offers_gil) {
        pl_gil_offer();
    }
    if (lingers) {
        pl_poller_linger(&loop->poller, &loop->spin);
    }
    int count = pl_poller_wait(&loop->poller, lingers ? 0 : timeout_ns);
    int error = errno;
    if (detached != NULL) {
        PyEval_RestoreThread(detached);
    }
    pl_lock_resume(&loop->lock, depth);
    loop->is_asleep = false;
    __atomic_store_n(&loop->asleep_since_ns, 0, __ATOMIC_RELAXED);
    if (timeout_ns != 0) {
        int64_t ended_ns = pl_real_ns();
        loop->idle_ns += ended_ns - began_ns;
        if (loop->observer_count > 0) {
            pl_observe_wait(loop, began_ns, ended_ns);
        }
    }
    errno = error;
    return count < 0 && error == EINTR ? 0 : count;
}

PL_NOINLINE int pl_watches_poll(pl_loop *loop, int64_t timeout_ns)
{
    int count = own_poller(loop) < 0 ? -1 : wait_for_events(loop, timeout_ns);
    if (count < 0) {
        return raise_errno();
    }
    /* A finalizer or an observer that forks here leaves the child without these events. */
    for (int i = 0; i < count && loop->poller.forks == pl_fork_count(); i++) {
        pl_event event = pl_poller_event(&loop->poller, i);
        if (collect(loop, event, PL_READ) < 0 || collect(loop, event, PL_WRITE) < 0) {
            return -1;
        }
    }
    return count;
}

int pl_watches_traverse(pl_loop *loop, visitproc visit, void *arg)
{
    for (int fd = 0; fd < loop->watch_count; fd++) {
        Py_VISIT(loop->watches[fd].handles[PL_READ]);
        Py_VISIT(loop->watches[fd].handles[PL_WRITE]);
        Py_VISIT(loop->watches[fd].file);
        Py_VISIT(loop->watches[fd].kept_for);
        Py_VISIT(loop->watches[fd].transport);
    }
    return 0;
}

void pl_watches_clear(pl_loop *loop)
{
    pl_watch *watches = loop->watches;
    int count = loop->watch_count;
    loop->watches = NULL;
    loop->watch_count = 0;
    pl_poller_close(&loop->poller);
    for (int fd = 0; fd < count; fd++) {
        discard(watches[fd].handles[PL_READ]);
        discard(watches[fd].handles[PL_WRITE]);
        Py_XDECREF(watches[fd].file);
        Py_XDECREF(watches[fd].kept_for);
        Py_XDECREF(watches[fd].transport);
    }
    PyMem_Free(watches);
}
