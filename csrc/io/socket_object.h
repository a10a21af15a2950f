/* What C needs to know of an exact socket.socket. Neither function raises. */
#ifndef PL_SOCKET_OBJECT_H
#define PL_SOCKET_OBJECT_H

#include "io/io.h"

/* The descriptor, or -1 once it is closed. */
int pl_socket_fd(pl_io_state *state, PyObject *socket);
int pl_socket_family(pl_io_state *state, PyObject *socket);

#endif
