/* Holds a busy loop's writes until its batch of callbacks ends. Those to one socket then leave in
 * one system call, and all leave back to back, which wakes their readers once.
 *
 * Nothing is held for more than a millisecond. Later writes see to that, or else a native thread
 * does, even while a callback blocks with the GIL. The thread starts, and holding with it, when
 * writes come quickly, and ends when they do not. It blocks all signals, touches no Python object,
 * and leaves errors and partial sends to the loop. */
#ifndef PL_HOLD_H
#define PL_HOLD_H

#include "base/compat.h"

typedef struct pl_hold pl_hold;

enum { PL_HOLD_BYTES = 256 * 1024, PL_HOLD_SOCKETS = 64 };

/* One socket's unsent bytes. */
typedef struct {
    int fd;
    int error; /* what sending failed with, or 0 */
    const char *data;
    size_t size;
} pl_held;

/* Returns NULL, with no exception, if memory is short. */
pl_hold *pl_hold_new(void);
void pl_hold_free(pl_hold *hold);

/* Ends the thread, if there is one, and with it its descriptor. */
void pl_hold_stop(pl_hold *hold);

/* Copies the data into entry `index`, which is the last one or the next. Declines if the entry
 * would exceed `limit` bytes, if its send has failed, if there is no room, or if the process is too
 * quiet. */
bool pl_hold_append(pl_hold *hold, int index, int fd, const char *data, size_t size, size_t limit);

/* Sends what the sockets will take, from any thread. The entries stay until they are taken. */
void pl_hold_send(pl_hold *hold);

/* Takes back all the entries. They and their data are the caller's until the next append.
 * A forked child finds them empty. */
pl_held *pl_hold_take(pl_hold *hold);

/* Sends as much as the socket takes, and updates the entry. */
void pl_held_send(pl_held *held);

/* Says that this thread holds nothing, which it cannot tell if another one took its writes. */
void pl_hold_leave(void);

#endif
