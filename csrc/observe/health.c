/* The health tools' entry point, and the loop's own counters. */
#include "observe/health.h"
#include "base/time.h"
#include "loop/timeouts.h"
#include "parts.h"

int pl_check_period(int64_t period_ns)
{
    if (period_ns < PL_NS_PER_MS || period_ns > INT32_MAX * PL_NS_PER_MS) {
        PyErr_SetString(PyExc_ValueError, "the period must be from 1 to 2**31 - 1 ms");
        return -1;
    }
    return 0;
}

static PyObject *loop_times(PyObject *module, PyObject *argument)
{
    pl_loop *loop = pl_loop_cast(PyModule_GetState(module), argument);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    int64_t now_ns = pl_real_ns();
    long long total_ns = loop->earlier_runs_ns + (loop->thread ? now_ns - loop->started_ns : 0);
    long long idle_ns =
        loop->idle_ns + (loop->asleep_since_ns ? now_ns - loop->asleep_since_ns : 0);
    return Py_BuildValue("LL", idle_ns, total_ns - idle_ns);
}

static int count_one(PyObject *object, void *count)
{
    ++*(size_t *)count;
    return 0;
}

static size_t count_timeouts(pl_loop *loop)
{
    size_t count = 0;
    pl_timeouts_traverse(loop, count_one, &count);
    return count;
}

static PyObject *loop_counts(PyObject *module, PyObject *argument)
{
    pl_loop *loop = pl_loop_cast(PyModule_GetState(module), argument);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    return Py_BuildValue("KKnnnnnnnn", (unsigned long long)loop->iterations,
                         (unsigned long long)loop->callbacks, loop->ready.size, loop->ticks.size,
                         loop->microtasks.size, loop->immediates.size, loop->pending.size,
                         loop->closing.size, pl_agenda_size(&loop->timers) - loop->timers.dead,
                         count_timeouts(loop));
}

static PyMethodDef functions[] = {
    {"loop_times", loop_times, METH_O, NULL},
    {"loop_counts", loop_counts, METH_O, NULL},
    {0},
};

static int add_type(PyObject *module, PyType_Spec *spec)
{
    return pl_discard((PyObject *)pl_type_add(module, spec, NULL));
}

int pl_health_exec(PyObject *module)
{
    bool failed =
        add_type(module, &pl_delay_sampler_spec) < 0 || add_type(module, &pl_watchdog_spec) < 0;
    return failed ? -1 : PyModule_AddFunctions(module, functions);
}
