/* What the I/O layer shares: its module state, and what it keeps for each loop. */
#ifndef PL_IO_H
#define PL_IO_H

#include "io/hold.h"
#include "loop/handle.h"
#include "parts.h"

#define PL_IO_NAMES(X)                                                                             \
    X(_attach)                                                                                     \
    X(_detach)                                                                                     \
    X(_ensure_fd_no_transport)                                                                     \
    X(_log_transport)                                                                              \
    X(_report_transport_error)                                                                     \
    X(_speed_up)                                                                                   \
    X(buffer_updated)                                                                              \
    X(close)                                                                                       \
    X(connection_lost)                                                                             \
    X(connection_made)                                                                             \
    X(data_received)                                                                               \
    X(done)                                                                                        \
    X(eof_received)                                                                                \
    X(family)                                                                                      \
    X(get_extra_info)                                                                              \
    X(get_buffer)                                                                                  \
    X(getpeername)                                                                                 \
    X(getsockname)                                                                                 \
    X(_closed)                                                                                     \
    X(_io_refs)                                                                                    \
    X(connect)                                                                                     \
    X(sock_connect)                                                                                \
    X(sock_recv)                                                                                   \
    X(sock_sendall)                                                                                \
    X(timeout)                                                                                     \
    X(write)                                                                                       \
    X(pause_writing)                                                                               \
    X(peername)                                                                                    \
    X(resume_writing) X(set_exception) X(set_result) X(socket) X(sockname) X(_wrap_socket)

typedef struct {
    PyTypeObject *io_type, *stream_type, *wait_type;
    PyObject *socket_type, *socket_fileno, *socket_family, *socket_connect, *socket_connect_ex;
    PyObject *transport_type, *get_extra_info; /* asyncio's */
    PyObject *buffered_protocol_type, *tls_protocol_type, *stream_protocol_type;
    struct {
        PL_IO_NAMES(PL_NAME_FIELD)
    } names;
} pl_io_state;

enum { PL_READ_SIZE = 256 * 1024 }; /* the most that one read takes, as on asyncio */

typedef struct {
    PyObject_HEAD
    PyObject *buffer; /* owned: bytes that nobody else has seen, to read into */
    pl_hold *hold;    /* owned, once a write could have been held */
    struct pl_stream *holders[PL_HOLD_SOCKETS]; /* owned: the stream of each of its entries */
    int holder_count;
    bool merges_writes;
} pl_io;

static inline pl_io_state *pl_io_state_of(pl_loop *loop)
{
    return loop->state->parts[PL_PART_IO];
}

/* Borrowed from the loop, which must be open. */
pl_io *pl_io_of(pl_loop *loop);

int pl_io_part_exec(PyObject *module, pl_io_state *state);
int pl_stream_exec(PyObject *module, pl_io_state *state);
int pl_accept_exec(PyObject *module);
int pl_sockets_exec(PyObject *module, pl_io_state *state);
int pl_tls_exec(PyObject *module);
int pl_reader_exec(PyObject *module);
int pl_datagram_exec(PyObject *module);
int pl_pipe_exec(PyObject *module);

#endif
