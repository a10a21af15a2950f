#include "pool/standard_fds.h"

#include <fcntl.h>

enum { STANDARD_FDS = 3 };

static unsigned occupied; /* a bit for each */

void pl_standard_fds_occupy(void)
{
    int fd;
    while ((fd = open("/", O_RDONLY | O_CLOEXEC)) >= 0 && fd < STANDARD_FDS) {
        occupied |= 1U << fd;
    }
    if (fd >= 0) {
        close(fd);
    }
}

void pl_standard_fds_vacate(void)
{
    for (int fd = 0; fd < STANDARD_FDS; fd++) {
        if (occupied & 1U << fd) {
            close(fd);
        }
    }
    occupied = 0;
}
