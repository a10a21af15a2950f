/* The list of observers. A hook may remove its own observer, so each walk goes backwards,
 * rechecks its index and holds the owner meanwhile. */
#include "loop/observer.h"
#include "base/time.h"

static void update_is_observed(pl_loop *loop)
{
    loop->is_observed = false;
    loop->sole_listener = NULL;
    for (int i = 0; i < loop->observer_count; i++) {
        const pl_hooks *hooks = loop->observers[i]->hooks;
        if (hooks->on_schedule || hooks->on_cancel || hooks->on_begin || hooks->on_end) {
            loop->sole_listener = loop->is_observed ? NULL : loop->observers[i];
            loop->is_observed = true;
        }
    }
}

int pl_observer_add(pl_loop *loop, pl_observer *observer)
{
    if (pl_loop_check_open(loop) < 0) {
        return -1;
    }
    pl_observer **observers =
        PyMem_Realloc(loop->observers, (loop->observer_count + 1) * sizeof(pl_observer *));
    if (observers == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    loop->observers = observers;
    observers[loop->observer_count++] = observer;
    Py_INCREF(observer->owner);
    update_is_observed(loop);
    pl_loop_wake(loop); /* it may want an earlier end to the poll */
    return 0;
}

void pl_observer_remove(pl_loop *loop, pl_observer *observer)
{
    for (int i = 0; i < loop->observer_count; i++) {
        if (loop->observers[i] == observer) {
            loop->observer_count--;
            memmove(&loop->observers[i], &loop->observers[i + 1],
                    (loop->observer_count - i) * sizeof(pl_observer *));
            update_is_observed(loop);
            Py_DECREF(observer->owner);
            return;
        }
    }
}

void pl_observers_clear(pl_loop *loop)
{
    while (loop->observer_count > 0) {
        pl_observer *observer = loop->observers[--loop->observer_count];
        update_is_observed(loop);
        if (observer->hooks->on_close != NULL) {
            observer->hooks->on_close(observer, loop);
        }
        Py_DECREF(observer->owner);
    }
    PyMem_Free(loop->observers);
    loop->observers = NULL;
}

/* Releases `previous` and returns the next observer, held, or NULL at the end. */
static pl_observer *walk(pl_loop *loop, int *index, pl_observer *previous)
{
    if (previous != NULL) {
        Py_DECREF(previous->owner);
    }
    *index = Py_MIN(*index, loop->observer_count) - 1;
    if (*index < 0) {
        return NULL;
    }
    Py_INCREF(loop->observers[*index]->owner);
    return loop->observers[*index];
}

#define FOR_EACH(observer, loop)                                                                   \
    int index = INT_MAX;                                                                           \
    for (pl_observer * (observer) = NULL; ((observer) = walk(loop, &index, observer)) != NULL;)

void pl_observe_run(pl_loop *loop, bool is_running)
{
    FOR_EACH(observer, loop)
    {
        if (observer->hooks->on_run != NULL) {
            observer->hooks->on_run(observer, loop, is_running);
        }
    }
}

int64_t pl_observe_prepare(pl_loop *loop)
{
    int64_t earliest_ns = PL_NEVER;
    FOR_EACH(observer, loop)
    {
        if (observer->hooks->on_prepare != NULL) {
            int64_t deadline_ns = observer->hooks->on_prepare(observer, loop);
            earliest_ns = Py_MIN(earliest_ns, deadline_ns);
        }
    }
    return earliest_ns;
}

void pl_observe_wait(pl_loop *loop, int64_t began_ns, int64_t ended_ns)
{
    FOR_EACH(observer, loop)
    {
        if (observer->hooks->on_wait != NULL) {
            observer->hooks->on_wait(observer, loop, began_ns, ended_ns);
        }
    }
}

PL_NOINLINE void pl_observe_handle_by_all(pl_handle *handle, size_t offset)
{
    FOR_EACH(observer, handle->loop)
    {
        pl_handle_hook hook = pl_observer_hook(observer, offset);
        if (hook != NULL) {
            hook(observer, handle);
        }
    }
}
