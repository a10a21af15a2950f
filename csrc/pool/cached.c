/* Cached reads on Linux 5.12 or later. What is known of file systems holds for the whole process.
 */
#include "pool/cached.h"
#include "base/time.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#ifndef SYS_openat2
#define SYS_openat2 437
#endif

enum { LARGEST_FILE = 64 * 1024, SLOTS = 13, ONLY_CACHED_NAMES = 0x20, DAY_S = 24 * 3600 };
enum { XFS_MAGIC = 0x58465342 };
static const int64_t SLOW_NS = 50000, REST_NS = PL_NS_PER_S;

/* Noting the time of a read may wait for the journal, so it matters when that happens. */
typedef enum { UNKNOWN, UNSUITABLE, NOTES_SOME_READS, NOTES_NO_READS, VERDICTS } verdict;

static _Atomic uint64_t devices[SLOTS]; /* device number * VERDICTS + verdict */
static _Atomic int64_t resting_until_ns;
static atomic_bool has_suitable_device, is_suspect;

static verdict verdict_on(uint64_t device)
{
    uint64_t known = devices[device % SLOTS];
    return known / VERDICTS == device ? (verdict)(known % VERDICTS) : UNKNOWN;
}

void pl_cached_survey(int fd, const struct stat *status)
{
    struct statfs system;
    if (verdict_on(status->st_dev) != UNKNOWN || fstatfs(fd, &system) < 0) {
        return;
    }
    verdict found = UNSUITABLE; /* others may ask a server or a daemon to open a file */
    if (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_MAGIC) {
        if (system.f_flags & (ST_NOATIME | ST_RDONLY)) {
            found = NOTES_NO_READS;
        } else if (system.f_flags & ST_RELATIME) {
            found = NOTES_SOME_READS;
        }
    }
    devices[status->st_dev % SLOTS] = (status->st_dev * VERDICTS) + found;
    if (found != UNSUITABLE) {
        has_suitable_device = true;
    }
}

static bool is_after(struct statx_timestamp one, struct statx_timestamp other)
{
    return one.tv_sec != other.tv_sec ? one.tv_sec > other.tv_sec : one.tv_nsec > other.tv_nsec;
}

static bool is_suitable(const struct statx *file)
{
    verdict found = verdict_on(makedev(file->stx_dev_major, file->stx_dev_minor));
    bool was_read_lately = is_after(file->stx_atime, file->stx_mtime) &&
                           is_after(file->stx_atime, file->stx_ctime) &&
                           file->stx_atime.tv_sec > time(NULL) - DAY_S + 2;
    return S_ISREG(file->stx_mode) && file->stx_size > 0 && file->stx_size <= LARGEST_FILE &&
           (found == NOTES_NO_READS || (found == NOTES_SOME_READS && was_read_lately));
}

static int open_if_suitable(const char *path, uint64_t flags, struct statx *file)
{
    struct {
        uint64_t flags, mode, resolve;
    } how = {flags | O_CLOEXEC, 0, ONLY_CACHED_NAMES};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd >= 0 &&
        (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, file) < 0 ||
         !is_suitable(file))) {
        close(fd);
        return -1;
    }
    return fd;
}

static void *read_whole(const char *path, size_t *size)
{
    /* Merely opening a pipe or a device has effects, so first look without opening. */
    struct statx file;
    int fd = open_if_suitable(path, O_PATH, &file);
    if (fd >= 0) {
        close(fd);
        fd = open_if_suitable(path, O_RDONLY | O_NONBLOCK | O_NOCTTY, &file);
    }
    if (fd < 0) {
        return NULL;
    }
    struct iovec room = {malloc(file.stx_size + 1), file.stx_size + 1};
    if (room.iov_base != NULL && preadv2(fd, &room, 1, 0, RWF_NOWAIT) == (ssize_t)file.stx_size) {
        *size = file.stx_size;
    } else {
        free(room.iov_base);
        room.iov_base = NULL;
    }
    close(fd);
    return room.iov_base;
}

static long count_sleeps(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) < 0 ? 0 : usage.ru_nvcsw;
}

/* A virus scanner, say, may have a word in each open(). After a slow read the next is checked, and
 * if that is slow because it slept, and did not merely lose the processor, reads go to the pool for
 * a while. */
void *pl_cached_read(const char *path, size_t *size)
{
    int64_t began_ns = pl_real_ns();
    if (!has_suitable_device || began_ns < resting_until_ns) {
        return NULL;
    }
    bool is_checked = is_suspect;
    long sleeps = is_checked ? count_sleeps() : 0;
    void *content = read_whole(path, size);
    int64_t ended_ns = pl_real_ns();
    is_suspect = ended_ns - began_ns > SLOW_NS;
    if (is_checked && is_suspect && count_sleeps() > sleeps) {
        resting_until_ns = ended_ns + REST_NS;
    }
    return content;
}
