#include "observe/trace_log.h"
#include "loop/clock.h"

enum { FIRST_CAPACITY = 64 };

/* One count for the process, so that overlapping traces agree on a handle's number. */
#ifdef Py_GIL_DISABLED
static _Atomic uint32_t last_origin;
#else
static uint32_t last_origin;
#endif

uint32_t pl_log_origin_of(pl_handle *handle)
{
    while (handle->origin == 0) {
        handle->origin = ++last_origin;
    }
    return handle->origin;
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

bool pl_log_grow_lock_held(pl_recorder *recorder)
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

/* Stamps the entry and moves it into the log. */
static bool store(pl_recorder *recorder, pl_loop *loop, pl_trace_entry *entry)
{
    PL_LOCK(recorder);
    if ((loop != recorder->loop && entry->kind != PL_TRACE_MARK) || !pl_log_reserve(recorder)) {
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

void pl_log_append(pl_recorder *recorder, pl_loop *loop, pl_trace_entry *entry)
{
    if (!store(recorder, loop, entry)) {
        pl_trace_entry_clear(entry);
    }
}

void pl_log_note(pl_recorder *recorder, pl_loop *loop, pl_trace_kind kind, pl_handle *handle)
{
    pl_trace_entry entry = pl_log_new_entry(kind, handle);
    pl_log_append(recorder, loop, &entry);
}

void pl_log_end_poll(pl_recorder *recorder, pl_loop *loop, bool has_blocked)
{
    PL_LOCK(recorder);
    int64_t began_ns = recorder->prepared_ns;
    recorder->prepared_ns = PL_TRACE_NO_TIME;
    if (began_ns != PL_TRACE_NO_TIME &&
        (loop->simulation == NULL ? has_blocked : now_lock_held(recorder, loop) > began_ns)) {
        store(recorder, loop, &(pl_trace_entry){.kind = PL_TRACE_WAIT, .time_ns = began_ns});
    }
}

void pl_log_begin_poll(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(recorder);
    pl_log_end_poll(recorder, loop, false);
    recorder->prepared_ns = now_lock_held(recorder, loop);
}

void pl_log_end_callback(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(recorder);
    if (recorder->running >= 0 && loop == recorder->loop) {
        end_run_lock_held(recorder, loop, &recorder->entries[recorder->running]);
        recorder->running = -1;
    }
}

pl_loop *pl_log_forget(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(recorder);
    if (recorder->loop != loop) {
        return NULL;
    }
    pl_log_end_callback(recorder, loop);
    recorder->prepared_ns = PL_TRACE_NO_TIME;
    recorder->loop = NULL;
    return loop;
}

pl_trace_entry pl_log_copy_entry(pl_recorder *recorder, pl_loop *loop, Py_ssize_t position)
{
    PL_LOCK(recorder);
    pl_trace_entry entry = recorder->entries[position];
    if (position == recorder->running && loop != NULL) {
        end_run_lock_held(recorder, loop, &entry);
    }
    return entry;
}

void pl_recorder_init(pl_recorder *recorder)
{
    recorder->thread = PyThread_get_thread_ident();
    recorder->first_origin = last_origin + 1;
    recorder->running = -1;
    recorder->prepared_ns = PL_TRACE_NO_TIME;
    recorder->is_open = true;
}
