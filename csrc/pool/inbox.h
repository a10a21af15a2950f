/* A libuv loop that does nothing but receive finished jobs, and what a fork does to one. */
#ifndef PL_INBOX_H
#define PL_INBOX_H

#include "base/python.h"

#include <uv.h>

typedef struct pl_inbox {
    uv_loop_t uv;
    uv_async_t keeper; /* uv_run() does not poll a loop that has nothing referenced */
    int fd;            /* readable when uv_run() has something to deliver */
    unsigned forks;    /* pl_fork_count() when it was opened */
    struct pl_inbox *next;
} pl_inbox;

pl_inbox *pl_inbox_open(void);

/* No request may be outstanding, unless the inbox is inherited. */
void pl_inbox_close(pl_inbox *inbox);

/* An inherited inbox must not be run. Its descriptor is always readable, to get it noticed. */
bool pl_inbox_is_inherited(const pl_inbox *inbox);

#endif
