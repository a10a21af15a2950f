/* Writing a recorder's log, and the trace's clock.
 *
 * Each function takes the recorder's lock, unless its name says otherwise. The caller holds that of
 * `loop`, if one is given. */
#ifndef PL_TRACE_LOG_H
#define PL_TRACE_LOG_H

#include "observe/trace.h"

/* The handle's number, which it is given when first met. */
uint32_t pl_log_origin_of(pl_handle *handle);

static inline pl_trace_entry pl_log_new_entry(pl_trace_kind kind, pl_handle *handle)
{
    pl_trace_entry entry = {.kind = (uint8_t)kind, .until_ns = PL_TRACE_NO_TIME};
    if (handle != NULL) {
        entry.origin = pl_log_origin_of(handle);
        entry.queue = (uint8_t)handle->op->queue;
    }
    return entry;
}

bool pl_log_grow_lock_held(pl_recorder *recorder);

/* Counts an entry as dropped if there is no room. A log that has dropped one takes no more. */
static inline bool pl_log_reserve(pl_recorder *recorder)
{
    PL_LOCK(recorder);
    return recorder->is_open &&
           (recorder->size < recorder->capacity || pl_log_grow_lock_held(recorder));
}

/* Stamps the entry and moves it into the log, or else clears it. */
void pl_log_append(pl_recorder *recorder, pl_loop *loop, pl_trace_entry *entry);

/* Appends an entry that has no names. `handle` may be NULL. */
void pl_log_note(pl_recorder *recorder, pl_loop *loop, pl_trace_kind kind, pl_handle *handle);

/* A poll is logged if it blocked, or if virtual time jumped in it. */
void pl_log_begin_poll(pl_recorder *recorder, pl_loop *loop);
void pl_log_end_poll(pl_recorder *recorder, pl_loop *loop, bool has_blocked);

void pl_log_end_callback(pl_recorder *recorder, pl_loop *loop);

/* Returns the loop's reference if it was the one being followed, and else NULL. */
pl_loop *pl_log_forget(pl_recorder *recorder, pl_loop *loop);

/* A copy that borrows its objects. Given a loop, a run that has not ended is as if it ended now. */
pl_trace_entry pl_log_copy_entry(pl_recorder *recorder, pl_loop *loop, Py_ssize_t position);

#endif
