/* Which writes are held, and what becomes of them. */
#include "io/stream.h"

enum {
    CHATTY_STREAK = 2, /* callbacks in a row that wrote repeatedly, before holding begins */
    CHATTY_WRITES = 8, /* or writes in this one */
    LONG_BATCH = 3,    /* or callbacks still to run, whose writes can leave with this one */
    MAX_MERGED_WRITE = 16 * 1024,
    MAX_GROUPED_WRITE = 4 * 1024,
};

PL_HOT PL_NOINLINE int pl_io_flush(pl_io *io)
{
    int count = io->holder_count;
    if (count == 0) {
        return 0;
    }
    /* Everything leaves the hold before any Python code runs, since that may write again. */
    pl_stream *streams[PL_HOLD_SOCKETS];
    int errors[PL_HOLD_SOCKETS];
    pl_loop_note_merged_writes(io->holders[0]->loop);
    pl_held *entries = pl_hold_take(io->hold);
    io->holder_count = 0;
    for (int i = 0; i < count; i++) {
        pl_held *held = &entries[i];
        streams[i] = io->holders[i];
        streams[i]->is_holder = false;
        if (held->size > 0) {
            held->fd = pl_stream_fd(streams[i]); /* its socket may have been closed since */
        }
        pl_held_send(held);
        if (held->error == 0 &&
            pl_outbox_add(&streams[i]->outbox, NULL, held->data, held->size) < 0) {
            PyErr_Clear();
            held->error = ENOMEM;
        }
        errors[i] = held->error;
    }
    PyObject *error = NULL;
    for (int i = 0; i < count; i++) {
        if (errors[i] != 0) {
            pl_raise_errno(errors[i]);
        }
        if ((errors[i] != 0 ? pl_stream_fail_write(streams[i])
                            : pl_stream_wait_for_room(streams[i])) < 0) {
            Py_XSETREF(error, PyErr_GetRaisedException());
        }
        Py_DECREF(streams[i]);
    }
    PyErr_SetRaisedException(error);
    return error == NULL ? 0 : -1;
}

static void flush_after_batch(pl_loop *loop)
{
    pl_io *io = (pl_io *)loop->parts[PL_PART_IO];
    PyObject *pending = PyErr_GetRaisedException();
    while (io != NULL && io->holder_count > 0) {
        if (pl_io_flush(io) < 0) {
            PyErr_WriteUnraisable((PyObject *)loop);
        }
    }
    pl_hold_leave();
    PyErr_SetRaisedException(pending);
}

static bool is_chatty(pl_stream *stream)
{
    uint64_t callback = stream->loop->callbacks;
    if (stream->last_writer != callback) {
        stream->last_writer = callback;
        stream->chatty_streak =
            stream->recent_writes < 2 ? 0 : Py_MIN(stream->chatty_streak + 1, CHATTY_STREAK);
        stream->recent_writes = 0;
    }
    stream->recent_writes += stream->recent_writes <= CHATTY_WRITES;
    return stream->chatty_streak == CHATTY_STREAK || stream->recent_writes > CHATTY_WRITES;
}

/* A program that kept the socket object may send on it or close it, without our knowing. After the
 * peer's end of file a write may well fail, which its caller should learn at once. */
static bool is_safe_to_hold(pl_stream *stream)
{
    return !stream->is_closing && !stream->has_read_eof &&
           (stream->socket == NULL || Py_REFCNT(stream->socket) <= 1 + stream->has_socket_wrapper);
}

/* Sending together saves the readers' wake-ups. Protocols that answer as they read are mostly too
 * quick for their readers to fall asleep, and a long write costs more to copy than that saves. */
static bool is_worth_grouping(pl_stream *stream, size_t size)
{
    pl_loop *loop = stream->loop;
    return size <= MAX_GROUPED_WRITE &&
           (stream->io->holder_count > 0 ||
            (loop->ready.size >= LONG_BATCH && loop->current->op->queue != PL_QUEUE_IO));
}

static bool is_worth_holding(pl_stream *stream, size_t size)
{
    pl_loop *loop = stream->loop;
    bool is_worth_merging = (is_chatty(stream) || stream->is_holder) && size <= MAX_MERGED_WRITE;
    return loop->current != NULL && (is_worth_merging || is_worth_grouping(stream, size)) &&
           stream->io->merges_writes && is_safe_to_hold(stream) && loop->simulation == NULL &&
           loop == pl_loop_find_running();
}

bool pl_stream_hold(pl_stream *stream, const char *data, size_t size)
{
    pl_io *io = stream->io;
    /* Writes leave in the order they were made, even to different streams. */
    bool is_last = io->holder_count > 0 && io->holders[io->holder_count - 1] == stream;
    if (!is_worth_holding(stream, size) || (stream->is_holder && !is_last)) {
        return false;
    }
    if (io->hold == NULL) {
        io->hold = pl_hold_new();
    }
    /* No more is held than the high-water mark, so asyncio would not have paused the protocol. */
    if (io->hold == NULL || !pl_hold_append(io->hold, io->holder_count - stream->is_holder,
                                            stream->is_holder ? stream->fd : pl_stream_fd(stream),
                                            data, size, (size_t)stream->high_water)) {
        return false;
    }
    if (!stream->is_holder) {
        stream->is_holder = true;
        io->holders[io->holder_count++] = (pl_stream *)Py_NewRef(stream);
        stream->loop->after_batch = flush_after_batch;
    }
    return true;
}
