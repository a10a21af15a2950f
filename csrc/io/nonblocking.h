/* How every system call on a socket is made, and how one says "not now". */
#ifndef PL_NONBLOCKING_H
#define PL_NONBLOCKING_H

#include "base/compat.h"

#include <sys/socket.h>

enum { PL_SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL };

static inline bool pl_would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

#endif
