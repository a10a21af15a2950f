/* The loop's state.
 *
 * Everything here, and every object that belongs to a loop, is guarded by the GIL or else by the
 * loop's lock. Each function that Python can call starts with PL_LOCK(loop). Users' code is called
 * through pl_loop_call(), which lets go of the lock, so any call or decref may change anything. */
#ifndef PL_LOOP_H
#define PL_LOOP_H

#include "base/agenda.h"
#include "base/lock.h"
#include "base/poller.h"
#include "base/python.h"
#include "base/ring.h"
#include "base/state.h"

#define PL_LOOP_NAMES(X)                                                                           \
    X(Future)                                                                                      \
    X(Task)                                                                                        \
    X(_check_interrupt)                                                                            \
    X(_holds_work)                                                                                 \
    X(_prepare_debug)                                                                              \
    X(_repr_cancelled)                                                                             \
    X(_report_error)                                                                               \
    X(_report_slow)                                                                                \
    X(_report_starvation)                                                                          \
    X(call_at)                                                                                     \
    X(call_later)                                                                                  \
    X(close)                                                                                       \
    X(context)                                                                                     \
    X(create_task)                                                                                 \
    X(eager_start)                                                                                 \
    X(_thread_id)                                                                                  \
    X(done)                                                                                        \
    X(loop)                                                                                        \
    X(name)                                                                                        \
    X(run)                                                                                         \
    X(set_exception)                                                                               \
    X(set_result)                                                                                  \
    X(time)

typedef struct {
    PyTypeObject *loop_type, *handle_type, *timer_type, *timeout_type, *immediate_type;
    PyObject *future_type, *task_type; /* asyncio's, as they were at import */
    PyObject *futures_dict, *tasks_dict, *base_loop_type, *empty_tuple;
    PyObject *overflow_warning, *negative_warning, *nan_warning, *warned;
    struct {
        PL_LOOP_NAMES(PL_NAME_FIELD)
    } names;
} pl_loop_state;

typedef enum {
    PL_PHASE_MAIN,
    PL_PHASE_TIMERS,
    PL_PHASE_PENDING,
    PL_PHASE_IDLE,
    PL_PHASE_PREPARE,
    PL_PHASE_POLL,
    PL_PHASE_CHECK,
    PL_PHASE_CLOSE,
} pl_phase;

enum { PL_PART_LOOP }; /* where pl_loop_state is in the module's state */
enum { PL_SPARE_HANDLES = 1024, PL_FOLLOW_UPS = 4 };

typedef struct pl_handle pl_handle;
typedef struct pl_loop pl_loop;

typedef struct {
    int count;
    pl_handle *handles[PL_SPARE_HANDLES]; /* owned, blank and untracked */
} pl_spares;

struct pl_loop {
    PyObject_HEAD
    pl_state *state;       /* borrowed: our type keeps the module alive */
    pl_loop_state *shared; /* state->parts[PL_PART_LOOP] */
    pl_lock lock;

    bool closed, stopping, debug;
    bool has_custom_time;    /* time() was overridden, and asyncio's timers follow it */
    bool has_custom_call_at; /* call_at() was, and call_later() goes through it */
    bool is_turning;         /* the driver or a main script is on the stack */
    bool is_asleep;          /* in a blocking poll that nobody has woken yet */
    bool is_observed;        /* some observer wants to hear of each callback */
    bool was_interrupted;    /* Ctrl-C cut a drain short */
    pl_phase phase;
    unsigned long thread; /* the one it runs in, or 0 */
    unsigned forks;       /* pl_fork_count() when it last started to run */
    pl_handle *current;   /* borrowed: the callback that is running */

    /* Owned handles. asyncio's batch, I/O and timers included, passes through `ready`. */
    pl_ring ready, ticks, microtasks, immediates, pending, closing;
    pl_ring packed;   /* owned: the calls that placeholders in `ready` stand for; see packing.h */
    pl_agenda timers; /* asyncio's: owned handles by seconds */
    size_t timers_started;             /* in this run */
    bool has_hidden_timers;            /* from the garbage collector */
    pl_agenda timeout_lists;           /* Node's: owned lists by nanoseconds */
    PyObject *lists_by_delay;          /* owned: milliseconds to a list's address */
    struct pl_timeout_list *last_list; /* borrowed: the latest found there */
    PyObject *timeouts_by_id;          /* owned: those that were turned into numbers */
    Py_ssize_t last_timeout_id;
    Py_ssize_t references;           /* things that keep a script alive */
    Py_ssize_t immediate_references; /* the immediates among them */

    pl_poller poller;
    struct pl_watch *watches; /* by descriptor */
    int watch_count;
    unsigned empty_polls;                   /* in a row, with work always ready */
    int64_t busy_since_ns, released_gil_ns; /* on the rough clock; 0 after a blocking poll */
    bool has_eager_worker;                  /* a thread that is awake has just been given a job */
    pl_spin spin;
    unsigned unclocked_skips;
    unsigned follow_ups; /* polls that may still be skipped to finish what one has begun */
    bool may_follow_up;  /* the last poll found something, and every write since was held */
    int64_t polled_ns, clocked_ns, clocked_rough_ns;

    /* One-shot hooks, reset before they are called. */
    void (*after_batch)(pl_loop *loop); /* after poll and before the next; keeps any exception */
    int (*after_drain)(pl_loop *loop);  /* once ticks and microtasks are both empty */

    struct pl_observer **observers; /* each owns a reference to its `owner` */
    int observer_count;
    struct pl_observer
        *sole_listener; /* borrowed: the only one with handle hooks, if just one has */
    struct pl_simulation *simulation; /* NULL on the real clock; kept alive by its part */

    /* Owned: what each part keeps for this loop. Closing the loop calls close() on each. */
    PyObject *parts[PL_PART_COUNT];

    /* Totals on the real clock, counting only time spent running. */
    uint64_t iterations, callbacks;
    int64_t idle_ns, earlier_runs_ns, started_ns;
    int64_t asleep_since_ns; /* 0 outside a blocking poll; atomic, for readers with no lock */

    PyObject *fatal_error;   /* owned: ends the run after the current callback */
    PyObject *main_result;   /* owned, until the main script's caller takes it */
    PyObject *task_factory;  /* owned */
    PyObject *loop_keyword;  /* owned: {"loop": self} */
    PyObject *spare_context; /* owned: empty, and known to nobody else */
    pl_spares spare_handles, spare_timers;
};

#define PL_LOCK(loop) PL_LOCK_SCOPE(&(loop)->lock)

/* The loop running in this thread, borrowed, or NULL. */
pl_loop *pl_loop_find_running(void);

/* The same, but raises the RuntimeError that tells the caller of `function` how to get one. */
pl_loop *pl_loop_running(const char *function);

/* Checks that `object` is a loop, and returns it borrowed. */
pl_loop *pl_loop_cast(pl_state *state, PyObject *object);

/* For module functions, whose first argument is a loop. */
pl_loop *pl_loop_argument(PyObject *module, PyObject *const *args, Py_ssize_t count,
                          Py_ssize_t expected);

/* Runs `body(loop, argument)` with the loop marked as running in this thread. */
PyObject *pl_loop_while_running(pl_loop *loop, PyObject *(*body)(pl_loop *, PyObject *),
                                PyObject *argument);

/* Returns a new asyncio.Future. */
PyObject *pl_loop_create_future(pl_loop *loop);

/* Sets a future's result, or its exception if `is_error`, unless it is done. */
int pl_future_settle(pl_loop *loop, PyObject *future, PyObject *value, bool is_error);

/* Ends the run, after the current callback, with the exception being raised. Returns false, and
 * leaves it raised, if the loop is not running or another came first. */
bool pl_loop_abort(pl_loop *loop);

/* Returns a new list of the referenced handles that are waiting. It is also a method. */
PyObject *pl_loop_waiting(pl_loop *loop, PyObject *unused);

/* Gives back the memory that bursts of work left behind. */
void pl_loop_trim(pl_loop *loop);

static inline int pl_loop_check_open(pl_loop *loop)
{
    if (loop->closed) {
        PyErr_SetString(PyExc_RuntimeError, "Event loop is closed");
        return -1;
    }
    return 0;
}

/* Calls code that may block, without the lock. The caller owns the callable and the arguments. */
static inline PyObject *pl_loop_call(pl_loop *loop, PyObject *callable, PyObject *const *args,
                                     size_t count)
{
    int depth = pl_lock_suspend(&loop->lock);
    PyObject *result = PyObject_Vectorcall(callable, args, count, NULL);
    pl_lock_resume(&loop->lock, depth);
    return result;
}

/* The same for a method of args[0]. */
static inline PyObject *pl_loop_call_method(pl_loop *loop, PyObject *name, PyObject *const *args,
                                            size_t count)
{
    int depth = pl_lock_suspend(&loop->lock);
    PyObject *result = PyObject_VectorcallMethod(name, args, count, NULL);
    pl_lock_resume(&loop->lock, depth);
    return result;
}

static inline void pl_loop_after_batch(pl_loop *loop)
{
    void (*hook)(pl_loop *) = loop->after_batch;
    if (hook != NULL) {
        loop->after_batch = NULL;
        hook(loop);
    }
}

/* Whether it is in a blocking poll, in this process, that nobody has woken yet. */
static inline bool pl_loop_needs_waking(const pl_loop *loop)
{
    return loop->is_asleep && loop->poller.forks == pl_fork_count();
}

/* Ends a blocking poll. Any thread may call it. */
static inline void pl_loop_wake(pl_loop *loop)
{
    if (pl_loop_needs_waking(loop)) {
        loop->is_asleep = false;
        pl_poller_wake(&loop->poller);
    }
}

static inline bool pl_loop_has_ready_work(const pl_loop *loop)
{
    return loop->ready.size > 0 || loop->immediate_references > 0 || loop->pending.size > 0 ||
           loop->closing.size > 0 || loop->ticks.size > 0 || loop->microtasks.size > 0 ||
           loop->after_drain != NULL || loop->fatal_error != NULL;
}

/* Whether nothing could tell the rest of this callback from the next iteration. */
static inline bool pl_loop_is_quiet(const pl_loop *loop)
{
    return !pl_loop_has_ready_work(loop) && loop->immediates.size == 0 && !loop->stopping &&
           !loop->debug && !loop->is_observed && loop->simulation == NULL &&
           loop->after_batch == NULL;
}

/* Says that I/O is likely soon, so that a busy loop goes back to polling every iteration. */
static inline void pl_loop_expect_io(pl_loop *loop)
{
    loop->empty_polls = 0;
    loop->may_follow_up = false;
}

/* Says that a batch of held writes has left, and so that the loop is busy with I/O. */
static inline void pl_loop_note_merged_writes(pl_loop *loop)
{
    loop->empty_polls = 0;
    loop->follow_ups = PL_FOLLOW_UPS;
}

#endif
