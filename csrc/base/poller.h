/* The platform seam: waiting for descriptors, waking from another thread, and noticing a fork.
 * Functions touch no Python object, and fail by returning -1 with errno set. */
#ifndef PL_POLLER_H
#define PL_POLLER_H

#include "base/spin.h"

enum {
    PL_READABLE = 1,
    PL_WRITABLE = 2,
    PL_ON_EDGE = 4, /* report a change of readiness once, not for as long as it lasts */
    PL_MAX_EVENTS = 1024,
};

typedef struct {
    int fd, wake_fd;   /* -1 when closed */
    unsigned forks;    /* pl_fork_count() when it was opened */
    bool is_coarse;    /* the kernel takes timeouts in whole milliseconds only */
    bool is_listening; /* atomic: the waiter spins, and clearing this is enough to wake it */
    void *events;
} pl_poller;

typedef struct {
    int fd; /* -1 for a wake-up */
    uint32_t tag;
    unsigned ready; /* an error or a hang-up counts as both readable and writable */
} pl_event;

/* How many forks lie between the first pl_poller_open() and this process. */
unsigned pl_fork_count(void);

int pl_poller_open(pl_poller *poller);
void pl_poller_close(pl_poller *poller);

/* Changes what `fd` is watched for. `was_watched` is a hint, and may be stale. */
int pl_poller_set(pl_poller *poller, int fd, uint32_t tag, unsigned interest, bool was_watched);

/* Waits, for ever if the timeout is negative, and returns the number of events. */
int pl_poller_wait(pl_poller *poller, int64_t timeout_ns);
pl_event pl_poller_event(const pl_poller *poller, int index);
void pl_poller_wake(pl_poller *poller);

/* For a wake-up that is expected at any moment. After pl_poller_listen(), which must come before
 * anyone can know to wake us, pl_poller_linger() spins for it. Neither it nor a signal that
 * comes meanwhile would end a wait, so the caller must look for both before it sleeps. */
void pl_poller_listen(pl_poller *poller);
void pl_poller_linger(pl_poller *poller, pl_spin *spin);

#endif
