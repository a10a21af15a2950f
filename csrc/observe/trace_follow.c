/* Following one loop after another, and what any thread does under the lock of the one followed. */
#include "loop/clock.h"
#include "loop/timeouts.h"
#include "observe/trace_log.h"

/* Returns a new reference, or NULL. */
static pl_loop *followed(pl_recorder *recorder)
{
    PL_LOCK(recorder);
    return (pl_loop *)Py_XNewRef(recorder->loop);
}

static pl_loop *leave(pl_recorder *recorder, pl_loop *loop)
{
    PL_LOCK(loop);
    pl_loop *forgotten = pl_log_forget(recorder, loop);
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
    pl_log_note(recorder, loop, PL_TRACE_LOOP, NULL);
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
            pl_trace_note_waiting(recorder, handle, PL_TRACE_ADOPT);
        }
    }
    Py_DECREF(waiting);
    if (loop->current != NULL && loop == pl_loop_find_running()) {
        pl_trace_hooks.on_begin(&recorder->observer, loop->current);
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

pl_trace_entry pl_recorder_read(pl_recorder *recorder, Py_ssize_t position)
{
    pl_trace_entry entry = pl_log_copy_entry(recorder, NULL, position);
    bool is_running = entry.kind == PL_TRACE_RUN && entry.until_ns == PL_TRACE_NO_TIME;
    pl_loop *loop = is_running ? followed(recorder) : NULL;
    if (loop != NULL) {
        PL_LOCK(loop);
        entry = pl_log_copy_entry(recorder, loop, position);
    } else if (is_running) { /* another thread has just ended it */
        entry = pl_log_copy_entry(recorder, NULL, position);
    }
    Py_XDECREF(loop);
    return entry;
}

void pl_recorder_mark(pl_recorder *recorder, pl_loop *running, PyObject *label)
{
    pl_loop *loop = followed(recorder);
    if ((running == NULL || running == loop) && pl_log_reserve(recorder)) {
        pl_trace_entry entry = pl_log_new_entry(PL_TRACE_MARK, NULL);
        entry.name = Py_NewRef(label);
        pl_trace_locate(recorder, &entry);
        if (loop == NULL) {
            pl_log_append(recorder, NULL, &entry);
        } else {
            PL_LOCK(loop);
            pl_log_append(recorder, loop, &entry);
        }
    }
    Py_XDECREF(loop);
}
