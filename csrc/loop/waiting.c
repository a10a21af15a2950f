/* Picking out waiting work: what keeps a script alive, and what ends with one. */
#include "loop/handle.h"
#include "loop/module.h"
#include "loop/packing.h"
#include "loop/queues.h"

typedef struct {
    bool (*is_wanted)(const pl_handle *handle);
    PyObject *list; /* owned */
} selection;

static int append_if_wanted(PyObject *object, void *argument)
{
    selection *chosen = argument;
    return pl_is_handle(object) && chosen->is_wanted((pl_handle *)object)
               ? PyList_Append(chosen->list, object)
               : 0;
}

static bool is_referenced(const pl_handle *handle)
{
    return handle->is_referenced && !handle->cancelled;
}

PyObject *pl_loop_waiting(pl_loop *loop, PyObject *unused)
{
    PL_LOCK(loop);
    selection chosen = {is_referenced, PyList_New(0)};
    pl_handle *current = loop->current;
    if (chosen.list != NULL &&
        (pl_unpack_all(loop) < 0 ||
         (current && current->is_active && append_if_wanted((PyObject *)current, &chosen) < 0) ||
         pl_queues_traverse(loop, append_if_wanted, &chosen) != 0)) {
        Py_CLEAR(chosen.list);
    }
    return chosen.list;
}

static bool is_node_work(const pl_handle *handle)
{
    pl_queue queue = handle->op->queue;
    return queue != PL_QUEUE_MAIN && queue != PL_QUEUE_READY && queue != PL_QUEUE_IO &&
           queue != PL_QUEUE_TIMER;
}

PyObject *pl_loop_drop_node_work(pl_loop *loop, PyObject *unused)
{
    PL_LOCK(loop);
    selection chosen = {is_node_work, PyList_New(0)};
    int status = chosen.list == NULL ? -1 : pl_queues_traverse(loop, append_if_wanted, &chosen);
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(chosen.list); i++) {
        pl_handle_cancel((pl_handle *)PyList_GET_ITEM(chosen.list, i));
    }
    Py_XDECREF(chosen.list);
    return pl_none_unless_failed(status);
}
