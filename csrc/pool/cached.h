/* Reading a small file that the kernel already holds, which is quicker than waking a thread.
 *
 * Every step asks the kernel to refuse rather than wait for a disk, as io_uring's do. Nothing here
 * touches a Python object, and any thread may call it. */
#ifndef PL_CACHED_H
#define PL_CACHED_H

#include "base/compat.h"

#include <sys/stat.h>

/* Learns whether an open file's file system allows this. It may wait, so call it on the pool. */
void pl_cached_survey(int fd, const struct stat *status);

/* Returns the whole file, from malloc(), or NULL if for any reason a thread must read it. */
void *pl_cached_read(const char *path, size_t *size);

#endif
