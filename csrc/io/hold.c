#include "io/hold.h"
#include "base/poller.h"
#include "base/time.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

/* The thread runs while each window sees this many writes. */
enum { BUSY_WRITES = 128 };
static const int64_t WINDOW_NS = 16 * PL_NS_PER_MS, DEADLINE_NS = PL_NS_PER_MS;

struct pl_hold {
    pthread_mutex_t mutex; /* guards everything but `forks` */
    unsigned forks;
    bool has_thread, has_owner; /* the last of the two to leave frees it */
    unsigned writes;            /* in this window */
    int64_t window_began_ns, held_since_ns;
    int count;
    size_t used;
    pl_held entries[PL_HOLD_SOCKETS];
    char data[PL_HOLD_BYTES];
};

/* Each thread's hold with data in it, for fork() and exit() in the middle of a callback. */
static _Thread_local pl_hold *in_use;

void pl_held_send(pl_held *held)
{
    if (held->size > 0 && held->error == 0) {
        ssize_t sent = send(held->fd, held->data, held->size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            held->data += sent;
            held->size -= (size_t)sent;
        } else if (errno != EAGAIN && errno != EINTR) {
            held->error = errno;
        }
    }
}

static void send_lock_held(pl_hold *hold)
{
    for (int i = 0; i < hold->count; i++) {
        pl_held_send(&hold->entries[i]);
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

/* Sends what is overdue, and returns how long the thread may sleep, or 0 if it is to end. */
static int64_t look_lock_held(pl_hold *hold)
{
    int64_t now_ns = pl_real_ns();
    if (hold->count > 0 && now_ns - hold->held_since_ns >= DEADLINE_NS) {
        send_lock_held(hold);
        hold->held_since_ns = now_ns;
    }
    if (now_ns - hold->window_began_ns >= WINDOW_NS) {
        hold->has_thread = hold->writes >= BUSY_WRITES;
        for (int i = 0; i < hold->count; i++) {
            hold->has_thread |= hold->entries[i].size > 0 && hold->entries[i].error == 0;
        }
        hold->window_began_ns = now_ns;
        hold->writes = 0;
    }
    if (!hold->has_thread) {
        return 0;
    }
    return hold->count > 0 ? hold->held_since_ns + DEADLINE_NS - now_ns : DEADLINE_NS;
}

static void *keep_deadline(void *argument)
{
    pl_hold *hold = argument;
    pthread_mutex_lock(&hold->mutex);
    for (int64_t sleep_ns; (sleep_ns = look_lock_held(hold)) > 0;) {
        pthread_mutex_unlock(&hold->mutex);
        nanosleep(&(struct timespec){.tv_nsec = (long)sleep_ns}, NULL);
        pthread_mutex_lock(&hold->mutex);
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
    if (now_ns - hold->window_began_ns < WINDOW_NS) {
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

bool pl_hold_append(pl_hold *hold, int index, int fd, const char *data, size_t size, size_t limit)
{
    lock(hold);
    bool is_new = index == hold->count;
    bool fits = (is_new ? index < PL_HOLD_SOCKETS
                        : index == hold->count - 1 && hold->entries[index].error == 0) &&
                (is_new ? 0 : hold->entries[index].size) + size <= limit &&
                hold->used + size <= PL_HOLD_BYTES;
    hold->writes += fits;
    bool is_held = fits && (hold->has_thread || start_thread_if_busy(hold));
    if (is_held) {
        if (hold->count == 0) {
            hold->held_since_ns = pl_real_ns();
            in_use = hold;
        }
        if (is_new) {
            hold->entries[hold->count++] = (pl_held){.fd = fd, .data = hold->data + hold->used};
        }
        memcpy(hold->data + hold->used, data, size);
        hold->used += size;
        hold->entries[index].size += size;
    }
    pthread_mutex_unlock(&hold->mutex);
    return is_held;
}

pl_held *pl_hold_take(pl_hold *hold)
{
    lock(hold);
    hold->count = 0;
    hold->used = 0;
    in_use = NULL;
    pthread_mutex_unlock(&hold->mutex);
    return hold->entries;
}

void pl_hold_leave(void)
{
    in_use = NULL;
}
