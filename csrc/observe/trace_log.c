/* Writing the log: the observer's hooks, and following one loop after another.
 *
 * Naming a callback can run Python code, so each entry is completed before the log is touched. */
#include "loop/clock.h"
#include "loop/timeouts.h"
#include "loop/timers.h"
#include "observe/trace.h"

#include <math.h>

enum { FIRST_CAPACITY = 64 };
static const double FARTHEST_NS = 4e18; /* leaves room to add a shift */

/* One count for the process, so that overlapping traces agree on a handle's number. */
#ifdef Py_GIL_DISABLED
static _Atomic uint32_t last_origin;
#else
static uint32_t last_origin;
#endif

static uint32_t origin_of(pl_handle *handle)
{
    while (handle->origin == 0) {
        handle->origin = ++last_origin;
    }
    return handle->origin;
}

static pl_recorder *recorder_of(pl_observer *observer)
{
    return (pl_recorder *)observer->owner;
}

void pl_trace_entry_clear(pl_trace_entry *entry)
{
    Py_CLEAR(entry->name);
    Py_CLEAR(entry->detail);
    Py_CLEAR(entry->task);
    Py_CLEAR(entry->site);
}

/* The caller holds the lock of `loop` too, which may be NULL or one no longer followed. */
static int64_t now_lock_held(pl_recorder *recorder, pl_loop *loop)
{
    if (loop != NULL && loop == recorder->loop && !loop->closed) {
        int64_t now_ns = pl_loop_now_ns(loop) + recorder->shift_ns;
        recorder->latest_ns = Py_MAX(recorder->latest_ns, now_ns);
    }
    return recorder->latest_ns;
}

/* Follows now_lock_held(), whose reading will do unless it was virtual. */
static int64_t real_time_ns(pl_recorder *recorder, pl_loop *loop)
{
    return loop->simulation == NULL ? recorder->latest_ns - recorder->shift_ns : pl_real_ns();
}

static void end_run_lock_held(pl_recorder *recorder, pl_loop *loop, pl_trace_entry *run)
{
    run->until_ns = now_lock_held(recorder, loop);
    run->real_ns = real_time_ns(recorder, loop) - run->real_ns;
}

static bool grow_lock_held(pl_recorder *recorder)
{
    Py_ssize_t capacity = Py_MIN(Py_MAX(2 * recorder->size, FIRST_CAPACITY), recorder->limit);
    size_t size = (size_t)capacity * sizeof(pl_trace_entry);
    bool may_grow = capacity > recorder->size && recorder->dropped == 0;
    pl_trace_entry *entries = may_grow ? PyMem_Realloc(recorder->entries, size) : NULL;
    if (entries == NULL) {
        recorder->dropped++;
        return false;
    }
    recorder->entries = entries;
    recorder->capacity = capacity;
    return true;
}

/* Counts an entry as dropped if there is no room. A log that has dropped one takes no more. */
static inline bool reserve(pl_recorder *recorder)
{
    PL_LOCK(recorder);
    return recorder->is_open && (recorder->size < recorder->capacity || grow_lock_held(recorder));
}

/* Stamps the entry and moves it into the log. */
static bool store(pl_recorder *recorder, pl_loop *loop, pl_trace_entry *entry)
{
    PL_LOCK(recorder);
    if ((loop != recorder->loop && entry->kind != PL_TRACE_MARK) || !reserve(recorder)) {
        return false;
    }
    /* A cancellation has a place but no time, which saves reading the clock. */
    int64_t now_ns = now_lock_held(recorder, entry->kind == PL_TRACE_CANCEL ? NULL : loop);
    if (entry->kind == PL_TRACE_WAIT) {
        entry->until_ns = now_ns;
    } else {
        entry->time_ns = now_ns;
        entry->until_ns += entry->until_ns == PL_TRACE_NO_TIME ? 0 : recorder->shift_ns;
    }
    if (loop != NULL) {
        entry->iteration = (uint32_t)loop->iterations;
        entry->phase = (uint8_t)loop->phase;
        entry->is_on_loop = loop->thread == PyThread_get_thread_ident();
        entry->is_in_callback = entry->is_on_loop && recorder->running >= 0;
    }
    if (entry->kind == PL_TRACE_RUN) {
        recorder->running = recorder->size;
        entry->real_ns = real_time_ns(recorder, loop);
    }
    recorder->entries[recorder->size++] = *entry;
    return true;
}

static void append(pl_recorder *recorder, pl_loop *loop, pl_trace_entry *entry)
{
    if (!store(recorder, loop, entry)) {
        pl_trace_entry_clear(entry);
    }
}

static inline pl_trace_entry new_entry(pl_trace_kind kind, pl_handle *handle)
{
    pl_trace_entry entry = {.kind = (uint8_t)kind, .until_ns = PL_TRACE_NO_TIME};
    if (handle != NULL) {
        entry.origin = origin_of(handle);
        entry.queue = (uint8_t)handle->op->queue;
    }
    return entry;
}

static void note(pl_recorder *recorder, pl_loop *loop, pl_trace_kind kind, pl_handle *handle)
{
    pl_trace_entry entry = new_entry(kind, handle);
    append(recorder, loop, &entry);
}

/* On the loop's clock. A timer that follows a user's own time() has no place on it. */
static int64_t due_ns(pl_handle *handle)
{
    pl_loop *loop = handle->loop;
    if (Py_IS_TYPE(handle, loop->shared->timeout_type)) {
        return ((pl_timeout *)handle)->due_ns;
    }
    bool follows_clock = !loop->has_custom_time || loop->simulation != NULL;
    if (Py_IS_TYPE(handle, loop->shared->timer_type) && follows_clock) {
        double when_ns = ((pl_timer *)handle)->when * 1e9;
        return fabs(when_ns) < FARTHEST_NS ? llround(when_ns) : PL_TRACE_NO_TIME;
    }
    return PL_TRACE_NO_TIME;
}

static void note_waiting(pl_recorder *recorder, pl_handle *handle, pl_trace_kind kind)
{
    /* A watcher that only collects is the loop's own, and never runs. */
    if (handle->op->collect != NULL || !reserve(recorder)) {
        return;
    }
    pl_trace_entry entry = new_entry(kind, handle);
    entry.until_ns = due_ns(handle);
    if (kind == PL_TRACE_SCHEDULE) {
        pl_trace_locate(recorder, &entry);
    }
    pl_trace_describe(recorder, handle, &entry);
    append(recorder, handle->loop, &entry);
}

/* Ends the poll in progress. Virtual time may have jumped in one that did not block. */
static void end_poll(pl_recorder *recorder, pl_loop *loop, bool has_blocked)
{
    PL_LOCK(recorder);
    int64_t began_ns = recorder->prepared_ns;
    recorder->prepared_ns = PL_TRACE_NO_TIME;
    if (began_ns != PL_TRACE_NO_TIME &&
        (loop->simulation == NULL ? has_blocked : now_lock_held(recorder, loop) > began_ns)) {
        store(recorder, loop, &(pl_trace_entry){.kind = PL_TRACE_WAIT, .time_ns = began_ns});
    }
}

static void end_callback(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(recorder);
    if (recorder->running >= 0 && loop == recorder->loop) {
        end_run_lock_held(recorder, loop, &recorder->entries[recorder->running]);
        recorder->running = -1;
    }
}

/* Returns the loop's reference if it was the one being followed, and else NULL. */
static pl_loop *forget(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(recorder);
    if (recorder->loop != loop) {
        return NULL;
    }
    end_callback(recorder, loop);
    recorder->prepared_ns = PL_TRACE_NO_TIME;
    recorder->loop = NULL;
    return loop;
}

static void on_schedule(pl_observer *observer, pl_handle *handle)
{
    note_waiting(recorder_of(observer), handle, PL_TRACE_SCHEDULE);
}

static void on_cancel(pl_observer *observer, pl_handle *handle)
{
    if (handle->origin != 0) {
        note(recorder_of(observer), handle->loop, PL_TRACE_CANCEL, handle);
    }
}

static void on_begin(pl_observer *observer, pl_handle *handle)
{
    pl_recorder *recorder = recorder_of(observer);
    end_poll(recorder, handle->loop, false);
    if (reserve(recorder)) {
        pl_trace_entry entry = new_entry(PL_TRACE_RUN, handle);
        pl_trace_describe(recorder, handle, &entry);
        append(recorder, handle->loop, &entry);
    }
}

static void on_end(pl_observer *observer, pl_handle *handle)
{
    end_callback(recorder_of(observer), handle->loop);
}

static void on_run(pl_observer *observer, pl_loop *loop, bool is_running)
{
    end_poll(recorder_of(observer), loop, false);
}

static int64_t on_prepare(pl_observer *observer, pl_loop *loop)
{
    pl_recorder *recorder = recorder_of(observer);
    PL_LOCK(recorder);
    end_poll(recorder, loop, false);
    recorder->prepared_ns = now_lock_held(recorder, loop);
    return PL_NEVER;
}

static void on_wait(pl_observer *observer, pl_loop *loop, int64_t began_ns, int64_t ended_ns)
{
    if (loop->simulation == NULL) {
        end_poll(recorder_of(observer), loop, true);
    }
}

static void on_close(pl_observer *observer, pl_loop *loop)
{
    note(recorder_of(observer), loop, PL_TRACE_CLOSE, NULL);
    Py_XDECREF(forget(recorder_of(observer), loop));
}

void pl_recorder_init(pl_recorder *recorder)
{
    static const pl_hooks hooks = {
        .on_run = on_run,
        .on_prepare = on_prepare,
        .on_wait = on_wait,
        .on_close = on_close,
        .on_schedule = on_schedule,
        .on_cancel = on_cancel,
        .on_begin = on_begin,
        .on_end = on_end,
    };
    recorder->observer = (pl_observer){&hooks, (PyObject *)recorder};
    recorder->thread = PyThread_get_thread_ident();
    recorder->first_origin = last_origin + 1;
    recorder->running = -1;
    recorder->prepared_ns = PL_TRACE_NO_TIME;
    recorder->is_open = true;
}

/* Returns a new reference, or NULL. */
static pl_loop *followed(pl_recorder *recorder)
{
    PL_LOCK(recorder);
    return (pl_loop *)Py_XNewRef(recorder->loop);
}

static pl_loop *leave(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(loop);
    pl_loop *forgotten = forget(recorder, loop);
    pl_observer_remove(loop, &recorder->observer);
    return forgotten;
}

void pl_recorder_detach(pl_recorder *recorder)
{
    pl_loop *loop = followed(recorder);
    if (loop != NULL) {
        Py_XDECREF(leave(recorder, loop));
        Py_DECREF(loop);
    }
}

/* Returns whether the recorder took the loop, or -1. */
static int follow(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(recorder);
    if (!recorder->is_open || recorder->loop != NULL) {
        return 0;
    }
    if (pl_observer_add(loop, &recorder->observer) < 0) {
        return -1;
    }
    recorder->loop = (pl_loop *)Py_NewRef(loop);
    recorder->shift_ns = recorder->latest_ns - pl_loop_now_ns(loop);
    note(recorder, loop, PL_TRACE_LOOP, NULL);
    return 1;
}

static int append_if_unreferenced(PyObject *handle, void *list)
{
    return ((pl_handle *)handle)->is_referenced ? 0 : PyList_Append(list, handle);
}

/* Records what is waiting and what is running, as if each had only just begun to. */
static int adopt(pl_recorder *recorder, pl_loop *loop)
{
    PyObject *waiting = pl_loop_waiting(loop, NULL);
    if (waiting == NULL || pl_timeouts_traverse(loop, append_if_unreferenced, waiting) != 0) {
        Py_XDECREF(waiting);
        return -1;
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(waiting); i++) {
        pl_handle *handle = (pl_handle *)PyList_GET_ITEM(waiting, i);
        if (handle != loop->current && handle->origin < recorder->first_origin) {
            note_waiting(recorder, handle, PL_TRACE_ADOPT);
        }
    }
    Py_DECREF(waiting);
    if (loop->current != NULL && loop == pl_loop_find_running()) {
        on_begin(&recorder->observer, loop->current);
    }
    return 0;
}

int pl_recorder_attach(pl_recorder *recorder, pl_loop *loop)
{
    pl_loop *previous = followed(recorder);
    bool is_same = previous == loop;
    Py_XDECREF(previous);
    if (is_same) {
        return 0;
    }
    pl_recorder_detach(recorder);
    PL_LOCK(loop);
    int status = follow(recorder, loop);
    return status <= 0 ? status : adopt(recorder, loop);
}

static pl_trace_entry copy_entry(pl_recorder *recorder, pl_loop *loop, Py_ssize_t position)
{
    PL_LOCK(recorder);
    pl_trace_entry entry = recorder->entries[position];
    if (position == recorder->running && loop != NULL) {
        end_run_lock_held(recorder, loop, &entry);
    }
    return entry;
}

pl_trace_entry pl_recorder_read(pl_recorder *recorder, Py_ssize_t position)
{
    pl_trace_entry entry = copy_entry(recorder, NULL, position);
    bool is_running = entry.kind == PL_TRACE_RUN && entry.until_ns == PL_TRACE_NO_TIME;
    pl_loop *loop = is_running ? followed(recorder) : NULL;
    if (loop != NULL) {
        PL_LOCK(loop);
        entry = copy_entry(recorder, loop, position);
    } else if (is_running) { /* another thread has just ended it */
        entry = copy_entry(recorder, NULL, position);
    }
    Py_XDECREF(loop);
    return entry;
}

void pl_recorder_mark(pl_recorder *recorder, pl_loop *running, PyObject *label)
{
    pl_loop *loop = followed(recorder);
    if ((running == NULL || running == loop) && reserve(recorder)) {
        pl_trace_entry entry = new_entry(PL_TRACE_MARK, NULL);
        entry.name = Py_NewRef(label);
        pl_trace_locate(recorder, &entry);
        if (loop == NULL) {
            append(recorder, NULL, &entry);
        } else {
            PL_LOCK(loop);
            append(recorder, loop, &entry);
        }
    }
    Py_XDECREF(loop);
}
