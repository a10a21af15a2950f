/* Settling asyncio's futures. */
#include "loop/loop.h"

int pl_future_settle(pl_loop *loop, PyObject *future, PyObject *value, bool is_error)
{
    pl_loop_state *shared = loop->shared;
    PyObject *args[] = {future, value};
    int is_done = pl_truth(pl_loop_call_method(loop, shared->names.done, args, 1));
    if (is_done != 0) {
        return is_done < 0 ? -1 : 0;
    }
    PyObject *method = is_error ? shared->names.set_exception : shared->names.set_result;
    return pl_discard(pl_loop_call_method(loop, method, args, 2));
}
