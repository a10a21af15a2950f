/* Holds one socket's writes for the rest of a callback, so that they leave in one system call.
 *
 * A native thread sends whatever is held once a millisecond, even while the callback blocks with
 * the GIL. It is worth its wake-ups only in a busy process, so it starts, and holding with it, when
 * writes come quickly, and ends when they do not. It blocks all signals, touches no Python object,
 * and leaves errors and partial sends to the loop. */
#ifndef PL_HOLD_H
#define PL_HOLD_H

#include "base/compat.h"

typedef struct pl_hold pl_hold;

enum { PL_HOLD_CAPACITY = 64 * 1024 };

typedef struct {
    const char *data; /* valid until the next append */
    size_t size;
    int error; /* what the thread's send failed with, or 0 */
} pl_held;

/* Returns NULL, with no exception, if memory is short. */
pl_hold *pl_hold_new(void);
void pl_hold_release(pl_hold *hold);

/* Copies the data, unless that would hold more than `limit` bytes or the process is too quiet.
 * Anything already held must be for the same descriptor. */
bool pl_hold_append(pl_hold *hold, int fd, const char *data, size_t size, size_t limit);

/* Takes back what has not been sent. */
pl_held pl_hold_take(pl_hold *hold);

#endif
