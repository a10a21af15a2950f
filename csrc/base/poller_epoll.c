/* The poller on Linux. */
#include "base/poller.h"
#include "base/time.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

/* Process-wide by nature, and written only while a new child has a single thread. */
static unsigned fork_count;

static void on_fork(void)
{
    fork_count++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, on_fork);
}

unsigned pl_fork_count(void)
{
    return fork_count;
}

static int control(pl_poller *poller, int operation, int fd, uint32_t events, uint64_t data)
{
    struct epoll_event event = {.events = events, .data.u64 = data};
    return epoll_ctl(poller->fd, operation, fd, &event);
}

int pl_poller_open(pl_poller *poller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    *poller = (pl_poller){.fd = -1, .wake_fd = -1, .forks = fork_count};
    poller->events = malloc(PL_MAX_EVENTS * sizeof(struct epoll_event));
    if (poller->events != NULL) {
        poller->fd = epoll_create1(EPOLL_CLOEXEC);
    }
    if (poller->fd >= 0) {
        poller->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    }
    /* On the edge, each write wakes us and the counter never has to be read. */
    if (poller->wake_fd < 0 ||
        control(poller, EPOLL_CTL_ADD, poller->wake_fd, EPOLLIN | EPOLLET, UINT32_MAX) < 0) {
        int error = errno;
        pl_poller_close(poller);
        errno = error;
        return -1;
    }
    return 0;
}

void pl_poller_close(pl_poller *poller)
{
    if (poller->fd >= 0) {
        close(poller->fd);
    }
    if (poller->wake_fd >= 0) {
        close(poller->wake_fd);
    }
    free(poller->events);
    *poller = (pl_poller){.fd = -1, .wake_fd = -1, .forks = poller->forks};
}

int pl_poller_set(pl_poller *poller, int fd, uint32_t tag, unsigned interest, bool was_watched)
{
    if (interest == 0) {
        return control(poller, EPOLL_CTL_DEL, fd, 0, 0);
    }
    uint32_t events = (interest & PL_READABLE ? EPOLLIN : 0) |
                      (interest & PL_WRITABLE ? EPOLLOUT : 0) |
                      (interest & PL_ON_EDGE ? EPOLLET : 0);
    uint64_t data = (uint64_t)tag << 32 | (uint32_t)fd;
    if (control(poller, was_watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, events, data) == 0) {
        return 0;
    }
    if (errno != ENOENT && errno != EEXIST) {
        return -1;
    }
    return control(poller, was_watched ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, events, data);
}

int pl_poller_wait(pl_poller *poller, int64_t timeout_ns)
{
#ifdef SYS_epoll_pwait2
    if (timeout_ns > 0 && timeout_ns % PL_NS_PER_MS != 0 && !poller->is_coarse) {
        struct {
            int64_t seconds, nanoseconds;
        } timeout = {timeout_ns / PL_NS_PER_S, timeout_ns % PL_NS_PER_S};
        long count =
            syscall(SYS_epoll_pwait2, poller->fd, poller->events, PL_MAX_EVENTS, &timeout, NULL, 0);
        if (count >= 0 || (errno != ENOSYS && errno != EPERM)) {
            return (int)count;
        }
        poller->is_coarse = true; /* before Linux 5.11, or filtered by a sandbox */
    }
#endif
    int timeout_ms = timeout_ns < 0 ? -1 : (int)((timeout_ns + PL_NS_PER_MS - 1) / PL_NS_PER_MS);
    return epoll_wait(poller->fd, poller->events, PL_MAX_EVENTS, timeout_ms);
}

pl_event pl_poller_event(const pl_poller *poller, int index)
{
    struct epoll_event event = ((struct epoll_event *)poller->events)[index];
    return (pl_event){
        .fd = (int)(uint32_t)event.data.u64,
        .tag = (uint32_t)(event.data.u64 >> 32),
        .ready = (event.events & ~EPOLLOUT ? PL_READABLE : 0) |
                 (event.events & ~EPOLLIN ? PL_WRITABLE : 0),
    };
}

void pl_poller_wake(pl_poller *poller)
{
    if (!__atomic_exchange_n(&poller->is_listening, false, __ATOMIC_ACQ_REL)) {
        eventfd_write(poller->wake_fd, 1);
    }
}

void pl_poller_listen(pl_poller *poller)
{
    __atomic_store_n(&poller->is_listening, true, __ATOMIC_RELEASE);
}

static bool was_woken(void *poller)
{
    return !__atomic_load_n(&((pl_poller *)poller)->is_listening, __ATOMIC_ACQUIRE);
}

void pl_poller_linger(pl_poller *poller, pl_spin *spin)
{
    pl_spin_until(spin, was_woken, poller);
    __atomic_store_n(&poller->is_listening, false, __ATOMIC_RELEASE);
}
