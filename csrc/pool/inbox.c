#include "pool/inbox.h"
#include "base/poller.h"
#include "pool/exit.h"
#include "pool/standard_fds.h"
#include "pool/stats.h"
#include "pool/threads.h"

#include <fcntl.h>
#include <pthread.h>

/* Held across a fork, and while the standard descriptors are occupied. */
static pthread_mutex_t inboxes_lock = PTHREAD_MUTEX_INITIALIZER;
static pl_inbox *inboxes; /* every one that this process has open */

static void lock_inboxes(void)
{
    pthread_mutex_lock(&inboxes_lock);
}

static void unlock_inboxes(void)
{
    pthread_mutex_unlock(&inboxes_lock);
}

/* A child has none of its parent's threads or jobs. A pipe with no writer takes the place of each
 * inbox's descriptor, which cuts it off from the parent's and wakes whoever watches it. */
static void on_fork_in_child(void)
{
    int ends[2];
    if (inboxes != NULL && pipe(ends) == 0) {
        for (pl_inbox *inbox = inboxes; inbox != NULL; inbox = inbox->next) {
            dup2(ends[0], inbox->fd);
            fcntl(inbox->fd, F_SETFD, FD_CLOEXEC);
        }
        close(ends[0]);
        close(ends[1]);
    }
    inboxes = NULL;
    pl_stats_reset();
    pl_threads_forget_parent();
    pl_standard_fds_vacate();
    unlock_inboxes();
}

/* The first uv_loop_init() registers a fork handler that opens descriptors. Handlers run in a
 * child in the order they were registered, so ours go on either side of it. */
static void on_first_use(void)
{
    uv_loop_t uv;
    pthread_atfork(NULL, NULL, pl_standard_fds_occupy);
    lock_inboxes();
    pl_standard_fds_occupy();
    if (uv_loop_init(&uv) == 0) {
        uv_loop_close(&uv);
    }
    pl_standard_fds_vacate();
    unlock_inboxes();
    pthread_atfork(lock_inboxes, unlock_inboxes, on_fork_in_child);
    atexit(pl_exit_replace_inherited_threads);
}

static int start_inbox(pl_inbox *inbox)
{
    int status = uv_loop_init(&inbox->uv);
    if (status < 0) {
        return status;
    }
    status = uv_async_init(&inbox->uv, &inbox->keeper, NULL);
    if (status < 0) {
        uv_loop_close(&inbox->uv);
        return status;
    }
    uv_run(&inbox->uv, UV_RUN_NOWAIT); /* libuv registers its descriptors only when it runs */
    inbox->fd = uv_backend_fd(&inbox->uv);
    inbox->forks = pl_fork_count();
    inbox->next = inboxes;
    inboxes = inbox;
    return 0;
}

/* Short of descriptors, uv_loop_init() aborts or leaks, depending on how far it gets. */
static int check_spare_fds(void)
{
    int ends[4][2], count = 0, status = 0;
    while (status == 0 && count < 4) {
        status = pipe(ends[count]) < 0 ? -errno : 0;
        count += status == 0;
    }
    while (count-- > 0) {
        close(ends[count][0]);
        close(ends[count][1]);
    }
    return status;
}

pl_inbox *pl_inbox_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pl_inbox *inbox = calloc(1, sizeof *inbox);
    if (inbox == NULL) {
        return (pl_inbox *)PyErr_NoMemory();
    }
    int status = check_spare_fds();
    if (status == 0) {
        pthread_once(&once, on_first_use);
        lock_inboxes();
        pl_standard_fds_occupy();
        status = start_inbox(inbox);
        pl_standard_fds_vacate();
        unlock_inboxes();
    }
    if (status < 0) {
        free(inbox);
        return (pl_inbox *)pl_raise_errno(-status);
    }
    pl_threads_fix_size();
    return inbox;
}

bool pl_inbox_is_inherited(const pl_inbox *inbox)
{
    return inbox->forks != pl_fork_count();
}

void pl_inbox_close(pl_inbox *inbox)
{
    if (pl_inbox_is_inherited(inbox)) {
        /* Its lock may belong to a thread that is not here, so libuv cannot close the rest. */
        free(inbox);
        return;
    }
    lock_inboxes();
    pl_inbox **link = &inboxes;
    while (*link != inbox) {
        link = &(*link)->next;
    }
    *link = inbox->next;
    unlock_inboxes();
    uv_close((uv_handle_t *)&inbox->keeper, NULL);
    uv_run(&inbox->uv, UV_RUN_NOWAIT);
    uv_loop_close(&inbox->uv);
    free(inbox);
}
