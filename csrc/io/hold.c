#include "io/hold.h"
#include "base/alarm.h"
#include "base/poller.h"
#include "base/time.h"
#include "io/nonblocking.h"

#include <pthread.h>
#include <signal.h>

/* The process is busy while each window sees this many writes. */
enum { BUSY_WRITES = 128 };
static const int64_t WINDOW_NS = 16 * PL_NS_PER_MS;

/* Moving the alarm costs a tenth of what its ringing does, so a writer that finds something a
 * millisecond old sends it and moves the alarm, which is set a margin later. */
static const int64_t MARGIN_NS = PL_NS_PER_MS / 5, DEADLINE_NS = PL_NS_PER_MS + MARGIN_NS;

struct pl_hold {
    pthread_mutex_t mutex; /* guards everything but `forks` */
    pthread_cond_t thread_ended;
    unsigned forks;
    bool is_busy, has_thread;
    int alarm;       /* the thread's, while there is one */
    unsigned writes; /* in this window */
    int64_t window_began_ns, held_since_ns, alarm_ns;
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
        ssize_t sent = send(held->fd, held->data, held->size, PL_SEND_FLAGS);
        if (sent >= 0) {
            held->data += sent;
            held->size -= (size_t)sent;
        } else if (!pl_would_block()) {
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

static bool has_unsent_lock_held(const pl_hold *hold)
{
    bool found = false;
    for (int i = 0; i < hold->count; i++) {
        found |= hold->entries[i].size > 0 && hold->entries[i].error == 0;
    }
    return found;
}

static void reset(pl_hold *hold)
{
    memset(hold, 0, offsetof(pl_hold, data));
    pthread_mutex_init(&hold->mutex, NULL);
    pthread_cond_init(&hold->thread_ended, NULL);
    hold->forks = pl_fork_count();
}

static void forget_if_inherited(pl_hold *hold)
{
    if (hold->forks != pl_fork_count()) { /* the thread, and the duty to send, stayed behind */
        if (hold->has_thread) {
            close(hold->alarm);
        }
        reset(hold);
    }
}

static void lock(pl_hold *hold)
{
    forget_if_inherited(hold);
    pthread_mutex_lock(&hold->mutex);
}

static void set_alarm_lock_held(pl_hold *hold, int64_t when_ns)
{
    hold->alarm_ns = when_ns;
    pl_alarm_set(hold->alarm, when_ns);
}

/* Sends what is nearly due, and notes whether the process is still busy. */
static void catch_up_lock_held(pl_hold *hold, int64_t now_ns)
{
    if (hold->count == 0 || now_ns - hold->held_since_ns >= DEADLINE_NS - MARGIN_NS) {
        send_lock_held(hold);
        hold->held_since_ns = now_ns;
    }
    if (now_ns - hold->window_began_ns >= WINDOW_NS) {
        hold->is_busy = hold->writes >= BUSY_WRITES;
        hold->window_began_ns = now_ns;
        hold->writes = 0;
    }
}

/* A writer keeps the alarm between the near future and the deadline, so that it rings only when a
 * callback blocks or the writes stop. */
static void stay_ahead_lock_held(pl_hold *hold)
{
    int64_t now_ns = pl_real_ns();
    catch_up_lock_held(hold, now_ns);
    int64_t due_ns = hold->held_since_ns + DEADLINE_NS;
    if (hold->alarm_ns > due_ns || hold->alarm_ns < now_ns + MARGIN_NS) {
        set_alarm_lock_held(hold, due_ns);
    }
}

static void *keep_deadline(void *argument)
{
    pl_hold *hold = argument;
    pthread_mutex_lock(&hold->mutex);
    int alarm = hold->alarm;
    bool is_open = true;
    while (is_open && (hold->is_busy || has_unsent_lock_held(hold))) {
        set_alarm_lock_held(hold, hold->count > 0 ? hold->held_since_ns + DEADLINE_NS
                                                  : hold->window_began_ns + WINDOW_NS);
        pthread_mutex_unlock(&hold->mutex);
        is_open = pl_alarm_wait(alarm);
        pthread_mutex_lock(&hold->mutex);
        catch_up_lock_held(hold, pl_real_ns());
    }
    hold->is_busy = hold->has_thread = false;
    hold->writes = 0;
    if (is_open) {
        close(alarm);
    }
    pthread_cond_signal(&hold->thread_ended);
    pthread_mutex_unlock(&hold->mutex);
    return NULL;
}

void pl_hold_send(pl_hold *hold)
{
    lock(hold);
    send_lock_held(hold);
    pthread_mutex_unlock(&hold->mutex);
}

static void send_in_use(void)
{
    if (in_use != NULL) {
        pl_hold_send(in_use);
    }
}

/* A child lets go of the alarm at once, before it can have given that number to another file. */
static void forget_in_use(void)
{
    if (in_use != NULL) {
        forget_if_inherited(in_use);
    }
}

static void watch_process(void)
{
    pthread_atfork(send_in_use, NULL, forget_in_use); /* after the poller's, which counts forks */
    atexit(send_in_use);
}

/* Without a descriptor or a thread to spare, nothing is held. */
static bool start_thread_lock_held(pl_hold *hold)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);
    hold->alarm = pl_alarm_open();
    if (hold->alarm < 0) {
        return false;
    }
    pthread_t thread;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_started = pthread_create(&thread, NULL, keep_deadline, hold) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started) {
        pthread_detach(thread);
    } else {
        close(hold->alarm);
    }
    return has_started;
}

/* Counts a write, and says whether it may be held. A quiet process reads the clock rarely. */
static bool admit_lock_held(pl_hold *hold)
{
    hold->writes++;
    if (!hold->has_thread && hold->writes == 1) {
        hold->window_began_ns = pl_real_ns();
    } else if (!hold->has_thread && hold->writes >= BUSY_WRITES) {
        int64_t now_ns = pl_real_ns();
        hold->is_busy = hold->has_thread =
            now_ns - hold->window_began_ns < WINDOW_NS && start_thread_lock_held(hold);
        hold->window_began_ns = now_ns;
        hold->writes = 0;
    }
    if (hold->is_busy) {
        stay_ahead_lock_held(hold);
    }
    return hold->is_busy;
}

pl_hold *pl_hold_new(void)
{
    pl_hold *hold = malloc(sizeof *hold);
    if (hold != NULL) {
        reset(hold);
    }
    return hold;
}

void pl_hold_stop(pl_hold *hold)
{
    lock(hold);
    send_lock_held(hold);
    hold->is_busy = false;
    hold->writes = 0;
    hold->count = 0;
    while (hold->has_thread) {
        set_alarm_lock_held(hold, pl_real_ns());
        pthread_cond_wait(&hold->thread_ended, &hold->mutex);
    }
    pthread_mutex_unlock(&hold->mutex);
}

void pl_hold_free(pl_hold *hold)
{
    pl_hold_stop(hold);
    pthread_cond_destroy(&hold->thread_ended);
    pthread_mutex_destroy(&hold->mutex);
    free(hold);
}

PL_NOINLINE bool pl_hold_append(pl_hold *hold, int index, int fd, const char *data, size_t size,
                                size_t limit)
{
    lock(hold);
    assert(index >= 0);
    bool is_new = index == hold->count;
    bool fits = (is_new ? index < PL_HOLD_SOCKETS
                        : index == hold->count - 1 && hold->entries[index].error == 0) &&
                (is_new ? 0 : hold->entries[index].size) + size <= limit &&
                hold->used + size <= PL_HOLD_BYTES;
    bool is_held = fits && admit_lock_held(hold);
    if (is_held) {
        if (hold->count == 0) {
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
    if (hold->is_busy) {
        stay_ahead_lock_held(hold);
    }
    pthread_mutex_unlock(&hold->mutex);
    return hold->entries;
}

void pl_hold_leave(void)
{
    in_use = NULL;
}
