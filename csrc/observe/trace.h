/* The tracer: an append-only log of raw entries, which pyloop.tracing turns into records.
 *
 * An entry holds only strings and code objects, so a log keeps none of the program's data alive.
 * A recorder's lock is taken after its loop's, and no Python code runs under it. */
#ifndef PL_TRACE_H
#define PL_TRACE_H

#include "loop/observer.h"

typedef struct {
    PyTypeObject *recorder_type;
    PyObject *recorders; /* a list of those that are open */
    PyObject *mark, *task_get_name, *task_get_coro;
    PyObject *cr_qualname, *cr_code, *cr_frame, *cr_await; /* a coroutine's descriptors */
} pl_trace_state;

/* pyloop/tracing/_log.py has the same list. */
typedef enum {
    PL_TRACE_SCHEDULE,
    PL_TRACE_ADOPT, /* a callback that was already waiting when the trace began */
    PL_TRACE_CANCEL,
    PL_TRACE_RUN,
    PL_TRACE_MARK,
    PL_TRACE_WAIT,
    PL_TRACE_CLOSE, /* of the loop */
    PL_TRACE_LOOP,  /* the entries that follow are another loop's */
} pl_trace_kind;

#define PL_TRACE_NO_TIME INT64_MIN
enum { PL_TRACE_TEXTS = 61 };

/* Each object is owned, or NULL. */
typedef struct {
    int64_t time_ns;  /* on the trace's clock */
    int64_t until_ns; /* when a run or a wait ended, or when a timer is due */
    int64_t real_ns;  /* how long a run took on the real clock; until it ends, when it began */
    PyObject *name;   /* of the callback; a mark's label */
    PyObject *detail; /* the callback's code, its class's name, or the label it will mark */
    PyObject *task;   /* a task's name */
    PyObject *site;   /* the code that scheduled or marked, or in which a task resumes */
    int32_t offset;   /* of the instruction in `site` */
    uint32_t origin;  /* which handle */
    uint32_t iteration;
    uint8_t kind, phase, queue;
    bool is_on_loop : 1;     /* made in the running loop's thread */
    bool is_in_callback : 1; /* made by the latest run */
    bool is_label : 1;       /* `detail` is a label */
} pl_trace_entry;

typedef struct {
    PyObject_HEAD
    pl_observer observer;
    pl_trace_state *shared; /* borrowed: our type keeps the module alive */
    PyObject *hidden;       /* owned: how the names of files that are not the user's begin */
    PyObject *boundary;     /* owned: the code beneath every callback */
    unsigned long thread;   /* the one that opened it */
    uint32_t first_origin;  /* handles with a lower one were met before it opened */

    pl_lock lock; /* guards the rest */
    bool is_open;
    pl_loop *loop;                   /* owned, or NULL */
    PyObject *texts[PL_TRACE_TEXTS]; /* owned: the strings lately made from C's */
    pl_trace_entry *entries;
    Py_ssize_t size, capacity, limit, dropped;
    Py_ssize_t running; /* the entry of the callback that has not ended, or -1 */
    /* The trace's clock is its loop's plus a shift, and stands still while it has no loop. */
    int64_t shift_ns, latest_ns;
    int64_t prepared_ns; /* when the poll in progress began, or PL_TRACE_NO_TIME */
} pl_recorder;

/* trace_names.c. These may run Python code, and leave no exception. */

/* Fills in what the handle will call and, for a run, its task and where that resumes. */
void pl_trace_describe(pl_recorder *recorder, pl_handle *handle, pl_trace_entry *entry);

/* Fills in the innermost frame of the user's code within the current callback, if there is one. */
void pl_trace_locate(pl_recorder *recorder, pl_trace_entry *entry);

/* trace_log.c */

void pl_trace_entry_clear(pl_trace_entry *entry);
void pl_recorder_init(pl_recorder *recorder);

/* trace_hooks.c */

extern const pl_hooks pl_trace_hooks;

/* Logs a handle as scheduled or as adopted. */
void pl_trace_note_waiting(pl_recorder *recorder, pl_handle *handle, pl_trace_kind kind);

/* trace_follow.c */

/* Follows `loop` from now on, in place of any other. */
int pl_recorder_attach(pl_recorder *recorder, pl_loop *loop);
void pl_recorder_detach(pl_recorder *recorder);

/* A copy that borrows its objects. A run that has not ended is given as if it ended now. */
pl_trace_entry pl_recorder_read(pl_recorder *recorder, Py_ssize_t position);

/* Records a mark if `running`, which is this thread's loop, is NULL or the recorder's. */
void pl_recorder_mark(pl_recorder *recorder, pl_loop *running, PyObject *label);

#endif
