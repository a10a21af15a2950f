/* The sampler's thread: a daemon thread of Python's that sleeps without the GIL until a turn has
 * lasted a while, and then copies the loop's stack and context. */
#include "observe/threads.h"
#include "observe/watchdog.h"

#include <signal.h>

/* Several of the interpreter's switch intervals: a longer wait means that native code held on. */
static const int64_t LATE_NS = 25 * PL_NS_PER_MS;

/* Samples thin out as a turn goes on, so that their number grows with the log of its length. */
enum { THINNING = 16 };

typedef struct {
    pl_watchdog *watchdog;
    int64_t asked_ns;
    uint64_t asked_span, span;
    bool is_runnable;
    PyObject *sample; /* owned */
} request;

static int64_t asleep_since_ns(const pl_watchdog *self)
{
    return __atomic_load_n(&self->loop->asleep_since_ns, __ATOMIC_SEQ_CST);
}

/* With the mutex held. PL_NEVER parks the thread until the loop's next wake-up. */
static int64_t next_sample_ns(pl_watchdog *self, int64_t now_ns, int64_t previous_ns)
{
    int64_t asleep_ns = asleep_since_ns(self), began_ns = self->turn_began_ns;
    if (self->thread == NULL || (asleep_ns != 0 && now_ns - asleep_ns >= self->period_ns)) {
        return PL_NEVER;
    }
    if (asleep_ns != 0 || self->is_reporting) {
        return now_ns + self->period_ns;
    }
    return Py_MAX(began_ns, previous_ns) +
           Py_MAX(self->period_ns, (previous_ns - began_ns) / THINNING);
}

/* Without the GIL. Returns false once the watchdog is stopped. */
static bool await_long_turn(request *wanted)
{
    pl_watchdog *self = wanted->watchdog;
    int64_t previous_ns = wanted->asked_ns == 0 ? 0 : pl_real_ns();
    pl_watchdog_lock(self);
    while (!self->is_stopped) {
        int64_t now_ns = pl_real_ns(), due_ns = next_sample_ns(self, now_ns, previous_ns);
        if (now_ns >= due_ns) {
            self->asked_ns = now_ns;
            pthread_cond_signal(&self->sentry_wake);
            break;
        }
        pl_watchdog_wait(self, &self->sampler_wake, due_ns);
    }
    bool is_wanted = !self->is_stopped;
    unsigned long thread_id = self->thread_id;
    pl_watchdog_unlock(self);

    wanted->is_runnable = is_wanted && pl_thread_is_runnable(thread_id);
    wanted->asked_span = self->spans;
    wanted->asked_ns = pl_real_ns();
    self->next_check_ns = 0; /* so that the span ends with what is running now */
    return is_wanted;
}

static int add_sample(pl_watchdog *self, PyObject *sample)
{
    if (self->fresh == NULL) {
        self->fresh = PyList_New(0);
    }
    self->next_check_ns = 0;
    return self->fresh == NULL ? -1 : PyList_Append(self->fresh, sample);
}

/* While the other threads halt. */
static void capture(void *argument)
{
    request *wanted = argument;
    pl_watchdog *self = wanted->watchdog;
    int64_t now_ns = pl_real_ns();
    bool is_late = now_ns - wanted->asked_ns > LATE_NS;
    wanted->span = self->spans;
    if (self->thread == NULL || self->is_reporting || asleep_since_ns(self) != 0 ||
        (is_late && wanted->span != wanted->asked_span)) {
        return; /* what held the loop is over, and this stack is another callback's */
    }
    PyObject *frames = pl_thread_frames(self->thread), *context = self->thread->context;
    if (frames == NULL) {
        return;
    }
    wanted->sample = Py_BuildValue("[LNNNNOO]", (long long)now_ns, PyBool_FromLong(is_late),
                                   PyBool_FromLong(wanted->is_runnable), frames,
                                   context != NULL ? PyContext_Copy(context) : Py_NewRef(Py_None),
                                   Py_None, Py_None);
    if (wanted->sample != NULL && add_sample(self, wanted->sample) < 0) {
        Py_CLEAR(wanted->sample);
    }
}

/* An eager task runs inside another's callback, so only asyncio knows which task this is. */
static int add_task(request *wanted, PyObject *current_task)
{
    pl_watchdog *self = wanted->watchdog;
    PyObject *task = PyObject_CallOneArg(current_task, (PyObject *)self->loop);
    if (task != NULL && self->spans == wanted->span) {
        return PyList_SetItem(wanted->sample, PL_SAMPLE_TASK, task);
    }
    return pl_discard(task);
}

static int report_if_stuck(request *wanted)
{
    pl_watchdog *self = wanted->watchdog;
    pl_watchdog_lock(self);
    long long lasted_ns = pl_real_ns() - self->span_began_ns;
    bool is_news = lasted_ns >= self->stuck_ns && self->spans == wanted->span &&
                   self->stuck_span != wanted->span;
    if (is_news) {
        self->stuck_span = wanted->span;
    }
    pl_watchdog_unlock(self);
    return is_news ? pl_discard(PyObject_CallMethod(self->listener, "on_stuck", "LO", lasted_ns,
                                                    wanted->sample))
                   : 0;
}

static void take_sample(request *wanted, PyObject *current_task)
{
    pl_watchdog *self = wanted->watchdog;
    pl_while_threads_halt(capture, wanted);
    pl_watchdog_lock(self);
    self->asked_ns = 0;
    pl_watchdog_unlock(self);
    if (wanted->sample != NULL && add_task(wanted, current_task) == 0) {
        report_if_stuck(wanted);
    }
    if (PyErr_Occurred()) {
        PyErr_WriteUnraisable(self->listener);
    }
    Py_CLEAR(wanted->sample);
}

static void sample_until_stopped(pl_watchdog *self, PyObject *current_task)
{
    request wanted = {.watchdog = self};
    for (;;) {
        PyThreadState *own_state = PyEval_SaveThread();
        bool is_wanted = await_long_turn(&wanted);
        PyEval_RestoreThread(own_state);
        if (!is_wanted) {
            return;
        }
        take_sample(&wanted, current_task);
    }
}

/* Signals must interrupt the threads that handle them. The sentry inherits the mask. */
static void block_signals(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

static bool become_sampler(pl_watchdog *self)
{
    pl_watchdog_lock(self);
    bool is_vacant = !self->has_sampler && self->thread != PyThreadState_Get();
    self->has_sampler |= is_vacant;
    pl_watchdog_unlock(self);
    return is_vacant;
}

PyObject *pl_watchdog_sample(pl_watchdog *self, PyObject *current_task)
{
    if (!become_sampler(self)) {
        return PyErr_Format(PyExc_RuntimeError, "a watchdog has one sampler, in its own thread");
    }
    block_signals();
    pthread_t sentry;
    int error = pthread_create(&sentry, NULL, pl_watchdog_stand_by, self);
    if (error != 0) {
        return pl_raise_errno(error);
    }
    /* If the interpreter ends this thread at exit, the sentry is left with this reference. */
    Py_INCREF(self);
    sample_until_stopped(self, current_task);
    Py_BEGIN_ALLOW_THREADS
    pthread_join(sentry, NULL);
    Py_END_ALLOW_THREADS
    Py_DECREF(self);
    Py_RETURN_NONE;
}
