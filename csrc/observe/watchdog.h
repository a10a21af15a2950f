/* The watchdog: finding stalls, and what the loop was running during them.
 *
 * The loop's thread times itself with a cheap clock and reports stalls (watchdog.c). While one turn
 * lasts long, the sampler's thread takes the GIL and copies the stack (watchdog_sampler.c). While
 * that waits for the GIL, the sentry's thread, which never needs it, stands by to say so
 * (watchdog_sentry.c).
 *
 * A span is the time from one checkpoint to the next. A checkpoint is made at the first boundary
 * between callbacks after the cheap clock moves, so a long callback has a span almost to itself.
 * A turn is the time from one poll to the next, or from the last stall if that came later. */
#ifndef PL_WATCHDOG_H
#define PL_WATCHDOG_H

#include "base/time.h"
#include "observe/health.h"

#include <pthread.h>

/* A sample is a list, laid out as Sample in _diagnosis.py. These two items are filled in later. */
enum { PL_SAMPLE_TASK = 5, PL_SAMPLE_CULPRIT = 6 };

typedef struct {
    int64_t at_ns, cpu_ns, gc_ns;
    uint64_t callbacks;
} pl_moment;

typedef struct {
    PyObject_HEAD
    pl_observer observer;
    pl_loop *loop;      /* owned */
    PyObject *listener; /* owned: see WatchdogListener in the stub */
    int64_t threshold_ns, period_ns, stuck_ns, grain_ns;
    clockid_t cheap_clock;

    /* Guarded as the loop is. The sampler adds to `fresh` while every other thread is halted. */
    pl_moment span, turn;
    int64_t drain_ns;  /* the part of this turn that went to ticks and microtasks */
    PyObject *fresh;   /* owned list, or NULL: this span's samples */
    PyObject *samples; /* owned list, or NULL: those of the turn's earlier spans */
    pl_phase kept_phase;
    bool needs_sampler;

    _Atomic int64_t next_check_ns; /* on the cheap clock; 0 asks for a checkpoint at once */
    _Atomic int64_t span_began_ns, turn_began_ns, gc_began_ns, gc_ns;
    _Atomic uint64_t spans;
    atomic_bool is_reporting;

    /* Written under the mutex, whose holder never waits for the GIL or runs Python code. */
    pthread_mutex_t mutex;
    pthread_cond_t sampler_wake, sentry_wake;
    unsigned forks;
    PyObject *kept_callback; /* owned: the running one, if its handle will not say at the end */
    PyObject *native_code;   /* owned, or NULL: what the latest native operation was to call */
    PyThreadState *thread;   /* borrowed: the loop's, or NULL unless it is running */
    unsigned long thread_id; /* the kernel's */
    int64_t asked_ns;        /* when the sampler began to wait for the GIL, or 0 */
    uint64_t stuck_span;     /* the last that was reported before its end */
    bool is_stopped, has_sampler;
} pl_watchdog;

/* Takes the mutex. In a forked child it first forgets the parent's threads. */
void pl_watchdog_lock(pl_watchdog *self);

static inline void pl_watchdog_unlock(pl_watchdog *self)
{
    pthread_mutex_unlock(&self->mutex);
}

/* Waits with the mutex held, until woken or until a time on the real clock, or PL_NEVER. */
void pl_watchdog_wait(pl_watchdog *self, pthread_cond_t *wake, int64_t until_ns);

/* Tells both threads to end, without waiting for them. */
void pl_watchdog_stop(pl_watchdog *self);

/* The bodies of the two threads. Both return once the watchdog is stopped. */
PyObject *pl_watchdog_sample(pl_watchdog *self, PyObject *current_task);
void *pl_watchdog_stand_by(void *watchdog);

/* The watchdog's hooks; the start of its timing in the running loop's thread; and the end of it,
 * which reports a stall that is under way. */
extern const pl_hooks pl_watchdog_hooks;
void pl_watchdog_begin(pl_watchdog *self);
void pl_watchdog_finish(pl_watchdog *self);

#endif
