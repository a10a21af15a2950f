/* libuv 1.44 aborts when it closes descriptor 0, 1 or 2, so it must never be given one.
 *
 * Only one thread at a time may be between these two calls. */
#ifndef PL_STANDARD_FDS_H
#define PL_STANDARD_FDS_H

#include "base/compat.h"

/* Opens a placeholder on each of the three that is closed, and closes those again. */
void pl_standard_fds_occupy(void);
void pl_standard_fds_vacate(void);

#endif
