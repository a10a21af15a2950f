/* A shortcut runs the usual case of one of asyncio's own classes in C. All state stays in asyncio's
 * object, which also handles everything unusual, so behaviour follows each Python version. */
#ifndef PL_SHORTCUT_H
#define PL_SHORTCUT_H

#include "io/stream.h"

/* The receiver for what Loop._speed_up() returned, or NULL if that was no shortcut. */
const pl_receiver *pl_tls_receiver(pl_loop *loop, PyObject *shortcut);
const pl_receiver *pl_reader_receiver(pl_loop *loop, PyObject *shortcut);

#endif
