/* The executor's types, as the module offers them. */
#include "executor/executor.h"

int pl_executor_exec(PyObject *module)
{
    pl_executor_state *shared = pl_state_create(module, PL_PART_EXECUTOR, sizeof *shared);
    bool ok = shared != NULL && pl_intern(&shared->names, PL_EXECUTOR_NAMES(PL_NAME_TEXT)) == 0 &&
              PL_SET(shared->bell_type, pl_type_add(module, &pl_bell_spec, NULL)) &&
              PL_SET(shared->job_type, pl_type_add(module, &pl_executor_job_spec, NULL)) &&
              PL_SET(shared->queue_type, pl_type_add(module, &pl_executor_queue_spec, NULL));
    return ok ? 0 : -1;
}
