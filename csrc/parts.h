/* The parts that are built on the loop: their numbers and their entry points. */
#ifndef PL_PARTS_H
#define PL_PARTS_H

#include "loop/loop.h"

/* Each is an index into the module's state and into a loop's `parts`, which close in this order. */
enum {
    PL_PART_IO = PL_PART_LOOP + 1,
    PL_PART_READER,
    PL_PART_TLS,
    PL_PART_DATAGRAM,
    PL_PART_EXECUTOR,
    PL_PART_POOL,
    PL_PART_PROMISE,
    PL_PART_TRACE,
    PL_PART_SIMULATION,
    PL_PART_END
};
static_assert((int)PL_PART_END <= (int)PL_PART_COUNT, "the state has no room for another part");

/* Adds a part's types and functions to the module. */
typedef int pl_exec(PyObject *module);

pl_exec pl_io_exec, pl_simulation_exec, pl_promise_exec, pl_pool_exec, pl_executor_exec,
    pl_spawn_exec, pl_child_exec, pl_hosts_exec, pl_health_exec, pl_trace_exec;

#endif
