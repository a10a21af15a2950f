/* Which handle runs when a descriptor is ready. Python objects own the descriptors, and may close
 * them without telling us. */
#ifndef PL_WATCH_H
#define PL_WATCH_H

#include "loop/handle.h"

typedef enum { PL_READ, PL_WRITE } pl_direction;

typedef struct pl_watch {
    pl_handle *handles[2]; /* owned, by direction */
    PyObject *file;        /* owned: what add_reader() or add_writer() was given, if not a number */
    PyObject *transport;   /* owned: a weak reference to the native transport on it */
    PyObject *kept_for;    /* owned: a weak reference to the socket whose registration is kept */
    uint32_t tag;          /* tells this registration's events from an earlier one's */
    unsigned interest;     /* what the poller was told */
} pl_watch;

/* The descriptor's entry, or NULL. It moves whenever Python code runs. */
static inline pl_watch *pl_watch_find(pl_loop *loop, int fd)
{
    return fd >= 0 && fd < loop->watch_count ? &loop->watches[fd] : NULL;
}

/* Runs `handle` in each iteration in which the descriptor is ready. Cancels the one it replaces. */
int pl_watch_start(pl_loop *loop, int fd, pl_direction direction, pl_handle *handle);

/* Runs `handle` whenever `socket`, which has just said that it would block, becomes ready. The
 * registration outlives the handle, so that the next wait on that socket costs no system call. */
int pl_watch_await(pl_loop *loop, int fd, pl_direction direction, pl_handle *handle,
                   PyObject *socket);

/* Cancels the handle, and says whether there was one. */
bool pl_watch_stop(pl_loop *loop, int fd, pl_direction direction);

/* For a transport, which watches through a native operation on itself. Such a watcher is not
 * referenced, and stopping leaves alone any other, since the number may have been reused. */
int pl_watch_own(pl_loop *loop, int fd, PyObject *transport);
void pl_watch_disown(pl_loop *loop, int fd, PyObject *transport);
int pl_watch_start_own(pl_loop *loop, int fd, pl_direction direction, const pl_op *op,
                       PyObject *transport, PyObject *context);
void pl_watch_stop_own(pl_loop *loop, int fd, pl_direction direction, PyObject *transport);

/* Waits without the GIL and appends the ready handles to the ready queue. Returns the number of
 * events. A negative timeout means for ever. */
int pl_watches_poll(pl_loop *loop, int64_t timeout_ns);
int pl_watches_traverse(pl_loop *loop, visitproc visit, void *arg);
void pl_watches_clear(pl_loop *loop);

#endif
