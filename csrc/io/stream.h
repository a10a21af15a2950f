/* The transport for TCP and Unix stream sockets. It calls its protocol when asyncio's would,
 * through the ready queue. Functions that return int fail with an exception set. */
#ifndef PL_STREAM_H
#define PL_STREAM_H

#include "io/address.h"
#include "io/buffer.h"
#include "io/nonblocking.h"
#include "io/outbox.h"
#include "io/socket_object.h"

/* A native shortcut into one of asyncio's own protocols. */
typedef struct {
    /* Takes over a buffer from pl_buffer_start(), which has `size` bytes of data in it. */
    int (*receive)(struct pl_stream *stream, PyObject *shortcut, PyObject *buffer, Py_ssize_t size);
    PyObject *(*target)(PyObject *shortcut); /* as in pl_op; optional */
} pl_receiver;

enum { PL_INHERITED_SLOTS = 5, PL_DEFAULT_HIGH_WATER = 64 * 1024 };

typedef struct pl_stream {
    PyObject_HEAD
    PyObject *inherited[PL_INHERITED_SLOTS]; /* owned: the base classes' slots, which we shadow */
    PyObject *dict, *weaklist;
    pl_loop *loop; /* owned, and never NULL */
    pl_io *io;     /* owned, and never NULL */

    /* Owned, and each may be NULL. */
    PyObject *protocol, *shortcut, *server, *context, *extra;
    PyObject *socket;       /* owns the descriptor; an accepted connection gets one when asked */
    PyObject *error;        /* why the connection was lost */
    PyObject *on_drained;   /* called when the outbox empties, or an error empties it */
    PyObject *empty_waiter; /* a future, while sendfile() has the socket */

    const pl_receiver *receiver; /* for `shortcut` */
    pl_outbox outbox;
    Py_ssize_t high_water, low_water, max_size;
    uint64_t last_writer;  /* the number of the latest callback that wrote */
    uint8_t recent_writes; /* by that callback */
    uint8_t chatty_streak; /* callbacks in a row before it that wrote repeatedly */
    uint8_t lost_count;    /* from 1 once connection_lost() is due, rising with each late write */
    bool has_read_eof, has_socket_wrapper;
    bool is_holder; /* some of its writes are being held */
    bool is_open;   /* the descriptor has not been closed */
    bool is_closing, is_paused, is_protocol_paused, is_buffered, has_sent_eof, is_referenced;
    int fd, family, proto;
    pl_address local, peer;
} pl_stream;

/* stream.c: from opening to closing. */

/* Returns a new stream that owns `fd`, even if this fails, unless `socket` does. */
pl_stream *pl_stream_new(pl_loop *loop, int fd, int family, PyObject *socket);

/* Schedules connection_made(), the first read and the end of `waiter`. The last two may be NULL. */
int pl_stream_start(pl_stream *stream, PyObject *protocol, PyObject *server, PyObject *waiter);
int pl_stream_set_protocol(pl_stream *stream, PyObject *protocol);
int pl_stream_close(pl_stream *stream);
int pl_stream_abort(pl_stream *stream, PyObject *error);

/* Aborts with the exception being raised, reporting it unless it is an OSError. */
int pl_stream_fail(pl_stream *stream, const char *message);

/* Calls connection_lost() and closes the descriptor. */
int pl_stream_finish(pl_stream *stream, PyObject *error);
int pl_stream_call_on_drained(pl_stream *stream);
int pl_stream_release(pl_stream *stream);
void pl_stream_set_referenced(pl_stream *stream, bool is_referenced);

/* Calls a method of the protocol, with one argument or, given NULL, none. */
PyObject *pl_stream_call(pl_stream *stream, PyObject *method, PyObject *argument);

/* Hands the exception being raised to the loop's handler. */
int pl_stream_report(pl_stream *stream, const char *message);

/* Logs through asyncio's logger: a warning, or else in debug mode only. */
int pl_stream_log(pl_stream *stream, const char *message, bool is_warning);

/* The descriptor, or -1 if the socket object was closed under us and the number may be reused. */
int pl_stream_fd(pl_stream *stream);

/* stream_methods.c */
extern PyMethodDef pl_stream_methods[];
extern PyGetSetDef pl_stream_attributes[];

/* stream_info.c: the socket object and get_extra_info(). */
PyObject *pl_stream_socket(pl_stream *stream);
int pl_stream_note_addresses(pl_stream *stream);

/* 1 with a new reference in `value`, 0 if there is no such item, or -1. */
int pl_stream_info(pl_stream *stream, PyObject *name, PyObject **value);

/* stream_read.c */
int pl_stream_start_reading(pl_stream *stream);

/* stream_write.c */
int pl_stream_write(pl_stream *stream, PyObject *data);
int pl_stream_write_all(pl_stream *stream, PyObject *iterable);
int pl_stream_write_eof(pl_stream *stream);
int pl_stream_check_high_water(pl_stream *stream);

/* Aborts with the exception being raised by a send. */
int pl_stream_fail_write(pl_stream *stream);

/* Watches for room in the socket if the outbox is not empty. */
int pl_stream_wait_for_room(pl_stream *stream);

/* stream_hold.c: which writes are held, and what becomes of them. */

/* Says whether the write was held. The outbox must be empty. */
bool pl_stream_hold(pl_stream *stream, const char *data, size_t size);

/* Sends every held write. The outboxes take what the sockets do not. */
int pl_io_flush(pl_io *io);

static inline int pl_stream_flush(pl_stream *stream)
{
    return stream->is_holder ? pl_io_flush(stream->io) : 0;
}

#endif
