/* Each part's entry point, which adds its types and functions to the module. */
#ifndef PL_PARTS_H
#define PL_PARTS_H

#include "base/compat.h"

typedef int pl_exec(PyObject *module);

pl_exec pl_loop_exec, pl_io_exec, pl_simulation_exec, pl_promise_exec, pl_pool_exec,
    pl_executor_exec, pl_spawn_exec, pl_child_exec, pl_hosts_exec, pl_health_exec, pl_trace_exec;

#endif
