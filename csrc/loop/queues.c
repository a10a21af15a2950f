#include "loop/queues.h"
#include "loop/dispatch.h"
#include "loop/timeouts.h"
#include "loop/timers.h"
#include "loop/watch.h"

#define RINGS(loop)                                                                                \
    {&(loop)->ready,      &(loop)->ticks,   &(loop)->microtasks,                                   \
     &(loop)->immediates, &(loop)->pending, &(loop)->closing}
enum { RING_COUNT = 6 };

void pl_queues_track(pl_loop *loop)
{
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        for (size_t at = 0; at < rings[i]->size; at++) {
            pl_handle_track(pl_ring_at(rings[i], at));
        }
    }
    pl_timers_track(loop);
}

PL_NOINLINE void pl_loop_trim(pl_loop *loop)
{
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        pl_ring_trim(rings[i]);
    }
    pl_ring_trim(&loop->packed);
    pl_agenda_trim(&loop->timers);
    pl_agenda_trim(&loop->timeout_lists);
    /* A dictionary keeps its table when its entries are deleted. */
    PyObject *indexes[] = {loop->lists_by_delay, loop->timeouts_by_id};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(indexes); i++) {
        if (indexes[i] != NULL && PyDict_GET_SIZE(indexes[i]) == 0) {
            PyDict_Clear(indexes[i]);
        }
    }
}

int pl_queues_traverse(pl_loop *loop, visitproc visit, void *arg)
{
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        int status = pl_ring_traverse(rings[i], visit, arg);
        if (status != 0) {
            return status;
        }
    }
    for (size_t i = 0; i < pl_agenda_size(&loop->timers); i++) {
        Py_VISIT(pl_agenda_at(&loop->timers, i));
    }
    int status = pl_timeouts_traverse(loop, visit, arg);
    return status != 0 ? status : pl_watches_traverse(loop, visit, arg);
}

void pl_queues_clear(pl_loop *loop)
{
    pl_ring *rings[] = RINGS(loop);
    for (int i = 0; i < RING_COUNT; i++) {
        pl_drop_all(rings[i]);
    }
    pl_ring_release(&loop->packed);
    pl_timers_clear(loop);
    pl_timeouts_clear(loop);
    pl_watches_clear(loop);
}
