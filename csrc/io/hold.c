#include "io/hold.h"
#include "base/poller.h"
#include "loop/clock.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

/* The thread runs while each window of ticks sees this many writes. */
enum { WINDOW_TICKS = 16, BUSY_WRITES = 128 };
static const struct timespec TICK = {.tv_nsec = 900000};

struct pl_hold {
    pthread_mutex_t mutex; /* guards everything but `forks` */
    unsigned forks;
    bool has_thread, has_owner; /* the last of the two to leave frees it */
    unsigned writes;            /* in this window */
    int64_t window_began_ns;
    int fd, error;
    size_t sent, size;
    char data[PL_HOLD_CAPACITY];
};

/* Each thread's hold with data in it, for fork() and exit() in the middle of a callback. */
static _Thread_local pl_hold *in_use;

static void send_lock_held(pl_hold *hold)
{
    if (hold->sent < hold->size && hold->error == 0) {
        ssize_t sent = send(hold->fd, hold->data + hold->sent, hold->size - hold->sent,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            hold->sent += (size_t)sent;
        } else if (errno != EAGAIN && errno != EINTR) {
            hold->error = errno;
        }
    }
}

static void lock(pl_hold *hold)
{
    if (hold->forks != pl_fork_count()) { /* the thread, and the duty to send, stayed behind */
        memset(hold, 0, offsetof(pl_hold, data));
        pthread_mutex_init(&hold->mutex, NULL);
        hold->forks = pl_fork_count();
        hold->has_owner = true;
    }
    pthread_mutex_lock(&hold->mutex);
}

static void unlock_or_free(pl_hold *hold)
{
    bool is_used = hold->has_thread || hold->has_owner;
    pthread_mutex_unlock(&hold->mutex);
    if (!is_used) {
        pthread_mutex_destroy(&hold->mutex);
        free(hold);
    }
}

static void *keep_deadline(void *argument)
{
    pl_hold *hold = argument;
    bool is_needed = true;
    for (unsigned tick = 1; is_needed; tick++) {
        nanosleep(&TICK, NULL);
        pthread_mutex_lock(&hold->mutex);
        send_lock_held(hold);
        if (tick % WINDOW_TICKS == 0) {
            is_needed = hold->writes >= BUSY_WRITES || (hold->sent < hold->size && !hold->error);
            hold->writes = 0;
        }
        hold->has_thread = is_needed;
        if (is_needed) {
            pthread_mutex_unlock(&hold->mutex);
        }
    }
    unlock_or_free(hold);
    return NULL;
}

static void send_in_use(void)
{
    if (in_use != NULL) {
        lock(in_use);
        send_lock_held(in_use);
        pthread_mutex_unlock(&in_use->mutex);
    }
}

static void watch_process(void)
{
    pthread_atfork(send_in_use, NULL, NULL);
    atexit(send_in_use);
}

static bool start_thread_if_busy(pl_hold *hold)
{
    if (hold->writes < BUSY_WRITES) {
        return false;
    }
    int64_t now_ns = pl_real_ns();
    if (now_ns - hold->window_began_ns < WINDOW_TICKS * PL_NS_PER_MS) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, watch_process);
        pthread_t thread;
        sigset_t all, previous;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &previous);
        hold->has_thread = pthread_create(&thread, NULL, keep_deadline, hold) == 0;
        pthread_sigmask(SIG_SETMASK, &previous, NULL);
        if (hold->has_thread) {
            pthread_detach(thread);
        }
    }
    hold->window_began_ns = now_ns;
    hold->writes = 0;
    return hold->has_thread;
}

pl_hold *pl_hold_new(void)
{
    pl_hold *hold = malloc(sizeof *hold);
    if (hold != NULL) {
        hold->forks = pl_fork_count() - 1; /* so that the first lock() sets it up */
    }
    return hold;
}

void pl_hold_release(pl_hold *hold)
{
    if (hold != NULL) {
        lock(hold);
        hold->has_owner = false;
        unlock_or_free(hold);
    }
}

bool pl_hold_append(pl_hold *hold, int fd, const char *data, size_t size, size_t limit)
{
    lock(hold);
    bool fits = hold->size + size <= Py_MIN(limit, (size_t)PL_HOLD_CAPACITY);
    hold->writes += fits;
    bool is_held = fits && (hold->has_thread || start_thread_if_busy(hold));
    if (is_held) {
        memcpy(hold->data + hold->size, data, size);
        hold->size += size;
        hold->fd = fd;
        in_use = hold;
    }
    pthread_mutex_unlock(&hold->mutex);
    return is_held;
}

pl_held pl_hold_take(pl_hold *hold)
{
    lock(hold);
    pl_held held = {hold->data + hold->sent, hold->size - hold->sent, hold->error};
    hold->sent = hold->size = 0;
    hold->error = 0;
    in_use = NULL;
    pthread_mutex_unlock(&hold->mutex);
    return held;
}
