/* Sets up the I/O layer. */
#include "io/io.h"

int pl_io_exec(PyObject *module)
{
    pl_io_state *state = pl_state_create(module, PL_PART_IO, sizeof *state);
    PyObject *base = state == NULL ? NULL : pl_import("_socket", "socket");
    bool done = base != NULL && pl_intern(&state->names, PL_IO_NAMES(PL_NAME_TEXT)) == 0 &&
                PL_SET(state->socket_fileno, PyObject_GetAttrString(base, "fileno")) &&
                PL_SET(state->socket_family, PyObject_GetAttr(base, state->names.family)) &&
                PL_SET(state->socket_connect, PyObject_GetAttr(base, state->names.connect)) &&
                PL_SET(state->socket_connect_ex, PyObject_GetAttrString(base, "connect_ex")) &&
                PL_SET(state->socket_type, pl_import("socket", "socket")) &&
                PL_SET(state->transport_type, pl_import("asyncio", "Transport")) &&
                PL_SET(state->get_extra_info,
                       PyObject_GetAttr(state->transport_type, state->names.get_extra_info)) &&
                PL_SET(state->buffered_protocol_type, pl_import("asyncio", "BufferedProtocol")) &&
                PL_SET(state->stream_protocol_type, pl_import("asyncio", "StreamReaderProtocol")) &&
                PL_SET(state->tls_protocol_type, pl_import("asyncio.sslproto", "SSLProtocol")) &&
                pl_io_part_exec(module, state) == 0 && pl_stream_exec(module, state) == 0 &&
                pl_accept_exec(module) == 0 && pl_sockets_exec(module, state) == 0 &&
                pl_tls_exec(module) == 0 && pl_reader_exec(module) == 0 &&
                pl_datagram_exec(module) == 0 && pl_pipe_exec(module) == 0;
    Py_XDECREF(base);
    return done ? 0 : -1;
}
