#include "loop/timeouts.h"
#include "loop/clock.h"
#include "loop/dispatch.h"
#include "loop/observer.h"

/* Finds the list for a delay, or starts one that expires at `due_ns`. */
static pl_timeout_list *find_list(pl_loop *loop, int32_t delay_ms, int64_t due_ns)
{
    if (loop->last_list != NULL && loop->last_list->delay_ms == delay_ms) {
        return loop->last_list;
    }
    pl_timeout_list *list = NULL;
    PyObject *key = PyLong_FromLong(delay_ms), *address = NULL;
    int found = key == NULL ? -1 : PyDict_GetItemRef(loop->lists_by_delay, key, &address);
    if (found > 0) {
        list = PyLong_AsVoidPtr(address);
    } else if (found == 0) {
        list = PyMem_Calloc(1, sizeof *list);
        address = list == NULL ? PyErr_NoMemory() : PyLong_FromVoidPtr(list);
        if (list == NULL || address == NULL ||
            pl_agenda_push(&loop->timeout_lists, (double)due_ns, list) < 0) {
            PyMem_Free(list);
            list = NULL;
        } else if (PyDict_SetItem(loop->lists_by_delay, key, address) < 0) {
            list->is_retired = true;
            loop->timeout_lists.dead++;
            list = NULL;
        } else {
            list->delay_ms = delay_ms;
        }
    }
    Py_XDECREF(key);
    Py_XDECREF(address);
    loop->last_list = list;
    return list;
}

/* Makes an empty list unfindable. If memory is too short for that, it stays in use. */
static bool retire(pl_loop *loop, pl_timeout_list *list)
{
    PyObject *pending = PyErr_GetRaisedException(), *key = PyLong_FromLong(list->delay_ms);
    list->is_retired = key != NULL && PyDict_DelItem(loop->lists_by_delay, key) == 0;
    Py_XDECREF(key);
    PyErr_SetRaisedException(pending);
    if (loop->last_list == list) {
        loop->last_list = NULL;
    }
    return list->is_retired;
}

static bool is_retired(void *list)
{
    return ((pl_timeout_list *)list)->is_retired;
}

/* The list's reference passes to the caller. */
static void unlink_timeout(pl_timeout *timeout)
{
    pl_timeout_list *list = timeout->list;
    *(timeout->previous ? &timeout->previous->next : &list->first) = timeout->next;
    *(timeout->next ? &timeout->next->previous : &list->last) = timeout->previous;
    timeout->list = NULL;
    timeout->previous = timeout->next = NULL;
}

static int arm(pl_timeout *timeout, int64_t from_ns)
{
    pl_handle *handle = &timeout->handle;
    pl_loop *loop = handle->loop;
    if (handle->cancelled) {
        return 0;
    }
    if (pl_loop_check_open(loop) < 0) {
        return -1;
    }
    int64_t due_ns = from_ns + (timeout->delay_ms * PL_NS_PER_MS);
    pl_timeout_list *list = find_list(loop, timeout->delay_ms, due_ns);
    if (list == NULL || (timeout->id != NULL && PyDict_SetItem(loop->timeouts_by_id, timeout->id,
                                                               (PyObject *)timeout) < 0)) {
        return -1;
    }
    if (timeout->list != NULL) {
        unlink_timeout(timeout);
    } else {
        Py_INCREF(timeout);
    }
    timeout->due_ns = due_ns;
    timeout->list = list;
    timeout->previous = list->last;
    *(list->last ? &list->last->next : &list->first) = timeout;
    list->last = timeout;
    pl_handle_set_active(handle, true);
    pl_observe_schedule(handle);
    return 0;
}

static void deactivate(pl_timeout *timeout)
{
    pl_loop *loop = timeout->handle.loop;
    pl_handle_set_active(&timeout->handle, false);
    if (timeout->id != NULL && !loop->closed &&
        PyDict_Contains(loop->timeouts_by_id, timeout->id) > 0) {
        PyDict_DelItem(loop->timeouts_by_id, timeout->id);
    }
}

static const pl_entry *first_live(pl_agenda *lists)
{
    const pl_entry *first;
    while ((first = pl_agenda_peek(lists)) != NULL && is_retired(first->item)) {
        lists->dead--;
        PyMem_Free(pl_agenda_pop(lists));
    }
    return first;
}

/* As in Node, only clearing a referenced timer ends the list that it leaves empty. A list that
 * stays keeps its place, which puts the next timer of that delay ahead of other overdue ones. */
static void on_cancel(pl_handle *handle)
{
    pl_timeout *timeout = (pl_timeout *)handle;
    pl_timeout_list *list = timeout->list;
    pl_loop *loop = handle->loop;
    bool was_listed = list != NULL;
    deactivate(timeout);
    if (was_listed) {
        unlink_timeout(timeout);
    } else if (handle->is_running) {
        const pl_entry *first = first_live(&loop->timeout_lists);
        list = first != NULL ? first->item : NULL;
    }
    if (list != NULL && list->first == NULL && list->delay_ms == timeout->delay_ms &&
        handle->is_referenced && !loop->closed && retire(loop, list)) {
        pl_agenda_abandon(&loop->timeout_lists, list, is_retired, PyMem_Free);
    }
    if (was_listed) {
        Py_DECREF(timeout);
    }
}

static const pl_op timeout_op = {.queue = PL_QUEUE_TIMEOUT, .on_cancel = on_cancel};
static const pl_op interval_op = {.queue = PL_QUEUE_INTERVAL, .on_cancel = on_cancel};

pl_timeout *pl_timeout_start(pl_loop *loop, bool repeats, int32_t delay_ms, PyObject *callback,
                             PyObject *const *args, Py_ssize_t count)
{
    const pl_op *op = repeats ? &interval_op : &timeout_op;
    pl_timeout *timeout = (pl_timeout *)pl_handle_new(loop, loop->shared->timeout_type, op,
                                                      callback, args, count, NULL);
    if (timeout != NULL) {
        timeout->delay_ms = delay_ms;
        pl_handle_track(&timeout->handle);
        if (pl_timeout_refresh(timeout) < 0) {
            Py_CLEAR(timeout);
        }
    }
    return timeout;
}

int pl_timeout_refresh(pl_timeout *timeout)
{
    return arm(timeout, pl_loop_now_ns(timeout->handle.loop));
}

PyObject *pl_timeout_id(pl_timeout *timeout)
{
    pl_loop *loop = timeout->handle.loop;
    if (timeout->id == NULL) {
        timeout->id = PyLong_FromSsize_t(++loop->last_timeout_id);
    }
    if (timeout->id == NULL ||
        (timeout->handle.is_active && !loop->closed &&
         PyDict_SetItem(loop->timeouts_by_id, timeout->id, (PyObject *)timeout) < 0)) {
        return NULL;
    }
    return Py_NewRef(timeout->id);
}

int64_t pl_timeouts_next_ns(pl_loop *loop)
{
    const pl_entry *first = first_live(&loop->timeout_lists);
    return first == NULL ? PL_NEVER : (int64_t)first->time;
}

static int fire(pl_timeout *timeout)
{
    pl_handle *handle = &timeout->handle;
    pl_loop *loop = handle->loop;
    bool repeats = handle->op == &interval_op;
    int64_t began_ns = repeats ? pl_loop_now_ns(loop) : 0;
    unlink_timeout(timeout);
    int status = pl_dispatch(handle);
    /* An interval outlives even an exception that ends this run. */
    PyObject *error = status < 0 ? PyErr_GetRaisedException() : NULL;
    if (repeats) {
        status |= arm(timeout, began_ns);
    }
    if (timeout->list == NULL) {
        deactivate(timeout);
    }
    if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
    pl_handle_release(handle);
    return status < 0 ? -1 : 0;
}

/* The first list has nothing due: it ends if it is empty, and else takes its new place. */
static int put_away(pl_loop *loop, pl_timeout_list *list)
{
    pl_agenda *lists = &loop->timeout_lists;
    if (list->first != NULL) {
        if (pl_agenda_push(lists, (double)list->first->due_ns, list) < 0) {
            return -1;
        }
        pl_agenda_pop(lists);
    } else if (retire(loop, list)) {
        PyMem_Free(pl_agenda_pop(lists));
    } else {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

static bool has_due(const pl_timeout_list *list, double now_ns)
{
    return list->first != NULL && (double)list->first->due_ns <= now_ns;
}

/* As in Node, a list takes its new place before the ticks of its last due timer run. */
PL_NOINLINE static int run_first(pl_loop *loop, pl_timeout_list *list, double now_ns)
{
    int32_t delay_ms = list->delay_ms;
    if (fire(list->first) < 0) {
        return -1;
    }
    const pl_entry *first = first_live(&loop->timeout_lists);
    list = first != NULL && first->time <= now_ns ? first->item : NULL;
    if (list != NULL && list->delay_ms == delay_ms && !has_due(list, now_ns) &&
        put_away(loop, list) < 0) {
        return -1;
    }
    return pl_drain(loop);
}

int pl_timeouts_run(pl_loop *loop)
{
    if (pl_agenda_size(&loop->timeout_lists) == 0) {
        return 0;
    }
    double now_ns = (double)pl_loop_now_ns(loop);
    const pl_entry *first;
    while ((first = first_live(&loop->timeout_lists)) != NULL && first->time <= now_ns) {
        pl_timeout_list *list = first->item;
        if ((has_due(list, now_ns) ? run_first(loop, list, now_ns) : put_away(loop, list)) < 0) {
            return -1;
        }
    }
    return 0;
}

int pl_timeouts_traverse(pl_loop *loop, visitproc visit, void *arg)
{
    for (size_t i = 0; i < pl_agenda_size(&loop->timeout_lists); i++) {
        pl_timeout_list *list = pl_agenda_at(&loop->timeout_lists, i);
        for (pl_timeout *timeout = list->first; timeout != NULL; timeout = timeout->next) {
            Py_VISIT(timeout);
        }
    }
    return 0;
}

static void drop_list(void *item)
{
    pl_timeout_list *list = item;
    while (list->first != NULL) {
        pl_timeout *timeout = list->first;
        unlink_timeout(timeout);
        pl_handle_set_active(&timeout->handle, false);
        Py_DECREF(timeout);
    }
    PyMem_Free(list);
}

void pl_timeouts_clear(pl_loop *loop)
{
    assert(loop->closed);
    loop->last_list = NULL;
    pl_agenda_clear(&loop->timeout_lists, drop_list);
    Py_CLEAR(loop->lists_by_delay);
    Py_CLEAR(loop->timeouts_by_id);
}
