/* The promise part's types and imports. */
#include "promise/internal.h"

static PyStructSequence_Field settled_fields[] = {
    {"status", "'fulfilled' or 'rejected'."},
    {"value", "None if it was rejected."},
    {"reason", "None if it was fulfilled."},
    {0},
};

static PyStructSequence_Field resolvers_fields[] = {
    {"promise", "Pending at first."},
    {"resolve", "Resolves it."},
    {"reject", "Rejects it."},
    {0},
};

static PyStructSequence_Desc settled = {"pyloop.Settled", "An outcome from Promise.all_settled().",
                                        settled_fields, 3},
                             resolvers = {"pyloop.Resolvers",
                                          "What Promise.with_resolvers() returns.",
                                          resolvers_fields, 3};

static PyMethodDef functions[] = {
    {"start_async_function", pl_async_function_start, METH_O,
     "start_async_function($module, coroutine, /)\n--\n\n"
     "Run the coroutine to its first await, and return a Promise of its result."},
    {0},
};

int pl_promise_exec(PyObject *module)
{
    pl_promise_state *shared = pl_state_create(module, PL_PART_PROMISE, sizeof *shared);
    bool done =
        shared != NULL && pl_intern(&shared->names, PL_PROMISE_NAMES(PL_NAME_TEXT)) == 0 &&
        PL_SET(shared->promise_type, pl_type_add(module, &pl_promise_spec, NULL)) &&
        PL_SET(shared->resolver_type, pl_type_add(module, &pl_resolver_spec, NULL)) &&
        PL_SET(shared->awaiter_type, pl_type_add(module, &pl_awaiter_spec, NULL)) &&
        PL_SET(shared->part_type, pl_type_add(module, &pl_promise_part_spec, NULL)) &&
        PL_SET(shared->settled_type, pl_class_add(module, PyStructSequence_NewType(&settled))) &&
        PL_SET(shared->resolvers_type,
               pl_class_add(module, PyStructSequence_NewType(&resolvers))) &&
        PL_SET(shared->aggregate_error,
               pl_exception_add(module, "pyloop.AggregateError", NULL,
                                "Everything given to Promise.any() was rejected; see `errors`.")) &&
        PL_SET(shared->rejection_error,
               pl_exception_add(module, "pyloop.RejectionError", NULL,
                                "Raised for a `reason` that is not an exception.")) &&
        PL_SET(shared->cancelled_error, pl_import("asyncio", "CancelledError")) &&
        PL_SET(shared->current_task, pl_import("asyncio", "current_task")) &&
        PL_SET(shared->enter_task, pl_import("asyncio", "_enter_task")) &&
        PL_SET(shared->leave_task, pl_import("asyncio", "_leave_task")) &&
        PL_SET(shared->ensure_future, pl_import("asyncio", "ensure_future")) &&
        PL_SET(shared->isfuture, pl_import("asyncio", "isfuture")) &&
        PL_SET(shared->iscoroutine, pl_import("asyncio", "iscoroutine"));
    return done ? PyModule_AddFunctions(module, functions) : -1;
}
