/* What a loop is waiting for. */
#include "loop/timeouts.h"
#include "loop/timers.h"
#include "loop/watch.h"
#include "simulation/simulation.h"

static int add_timers(pl_loop *loop, PyObject *found)
{
    int status = 0;
    for (size_t i = 0; status == 0 && i < pl_agenda_size(&loop->timers); i++) {
        const pl_entry *entry = pl_agenda_entry(&loop->timers, i);
        if (!((pl_handle *)entry->item)->cancelled) {
            status =
                pl_list_append_new(found, Py_BuildValue("KdO", (unsigned long long)entry->order,
                                                        entry->time, entry->item));
        }
    }
    return status;
}

static PyObject *deadlines_of(const pl_timeout_list *list)
{
    PyObject *deadlines = PyList_New(0);
    for (pl_timeout *each = list->first; deadlines != NULL && each != NULL; each = each->next) {
        if (pl_list_append_new(deadlines, PyLong_FromLongLong(each->due_ns)) < 0) {
            Py_CLEAR(deadlines);
        }
    }
    return deadlines;
}

static int add_timeout_lists(pl_loop *loop, PyObject *found)
{
    int status = 0;
    for (size_t i = 0; status == 0 && i < pl_agenda_size(&loop->timeout_lists); i++) {
        const pl_entry *entry = pl_agenda_entry(&loop->timeout_lists, i);
        const pl_timeout_list *list = entry->item;
        if (!list->is_retired) {
            status = pl_list_append_new(
                found, Py_BuildValue("KiLN", (unsigned long long)entry->order, (int)list->delay_ms,
                                     (long long)entry->time, deadlines_of(list)));
        }
    }
    return status;
}

static int add_watches(pl_loop *loop, PyObject *found)
{
    int status = 0;
    for (int fd = 0; status == 0 && fd < loop->watch_count; fd++) {
        for (int direction = PL_READ; status == 0 && direction <= PL_WRITE; direction++) {
            pl_handle *handle = loop->watches[fd].handles[direction];
            if (handle != NULL && !handle->cancelled) {
                status = pl_list_append_new(
                    found, Py_BuildValue("iNNO", fd, PyBool_FromLong(direction == PL_READ),
                                         PyBool_FromLong(handle->is_referenced), handle));
            }
        }
    }
    return status;
}

static PyObject *build(pl_simulator *self, int (*add)(pl_loop *, PyObject *))
{
    PL_LOCK(self->loop);
    PL_NO_COLLECTION_SCOPE();
    PyObject *found = PyList_New(0);
    if (found != NULL && add(self->loop, found) < 0) {
        Py_CLEAR(found);
    }
    return found;
}

PyObject *pl_simulator_timers(pl_simulator *self, PyObject *unused)
{
    return build(self, add_timers);
}

PyObject *pl_simulator_timeout_lists(pl_simulator *self, PyObject *unused)
{
    return build(self, add_timeout_lists);
}

PyObject *pl_simulator_watches(pl_simulator *self, PyObject *unused)
{
    return build(self, add_watches);
}

PyObject *pl_simulator_next_timers(pl_simulator *self, PyObject *unused)
{
    PL_LOCK(self->loop);
    double when = pl_timers_next(self->loop);
    return Py_BuildValue("dL", when, (long long)pl_timeouts_next_ns(self->loop));
}
