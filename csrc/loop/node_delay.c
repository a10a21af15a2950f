/* Node's rule for a timer's delay, and its warnings. */
#include "loop/node.h"

#include <math.h>

/* Python would show a warning once for each line; with no registry it shows it every time. */
PL_COLD static int warn(PyObject *category, const char *format, PyObject *delay)
{
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame == NULL ? NULL : PyFrame_GetCode(frame);
    PyObject *file = code ? Py_NewRef(code->co_filename) : PyUnicode_FromString("<unknown>");
    PyObject *message = file == NULL ? NULL : PyUnicode_FromFormat(format, delay);
    int line = frame == NULL ? 0 : PyFrame_GetLineNumber(frame);
    int status = message ? PyErr_WarnExplicitObject(category, message, file, line, NULL, NULL) : -1;
    Py_XDECREF(message);
    Py_XDECREF(file);
    Py_XDECREF(code);
    return status;
}

static int warn_once(pl_loop_state *shared, PyObject *category, const char *format, PyObject *delay)
{
    int warned = PySet_Contains(shared->warned, category);
    if (warned != 0) {
        return warned < 0 ? -1 : 0;
    }
    return warn(category, format, delay) < 0 ? -1 : PySet_Add(shared->warned, category);
}

int32_t pl_parse_delay_ms(pl_loop_state *shared, const char *function, PyObject *delay)
{
    double ms = PyFloat_AsDouble(delay);
    if (ms == -1 && PyErr_Occurred()) {
        if (PyErr_ExceptionMatches(PyExc_TypeError)) {
            PyErr_Format(PyExc_TypeError, "%s() needs a number for 'delay_ms', not %s", function,
                         Py_TYPE(delay)->tp_name);
        }
        if (!PyErr_ExceptionMatches(PyExc_OverflowError)) {
            return -1;
        }
        PyErr_Clear();
        ms = INFINITY;
    }
    int status = 0;
    if (ms > INT32_MAX) {
        status = warn(shared->overflow_warning,
                      "a delay of %S ms does not fit in a 32-bit signed integer and was set to "
                      "1 ms; loop.call_later() has no such limit",
                      delay);
    } else if (ms < 0) {
        status = warn_once(shared, shared->negative_warning,
                           "a delay of %S ms is negative and was set to 1 ms", delay);
    } else if (isnan(ms)) {
        status = warn_once(shared, shared->nan_warning,
                           "a delay of %S is not a number and was set to 1 ms", delay);
    } else if (ms >= 1) {
        return (int32_t)ms;
    }
    return status < 0 ? -1 : 1;
}

int pl_node_delay_exec(PyObject *module, pl_loop_state *shared)
{
    bool done =
        PL_SET(shared->overflow_warning,
               pl_exception_add(module, "pyloop.TimeoutOverflowWarning", PyExc_RuntimeWarning,
                                "A delay was above 2**31 - 1 ms.")) &&
        PL_SET(shared->negative_warning,
               pl_exception_add(module, "pyloop.TimeoutNegativeWarning", PyExc_RuntimeWarning,
                                "A delay was negative.")) &&
        PL_SET(shared->nan_warning, pl_exception_add(module, "pyloop.TimeoutNaNWarning",
                                                     PyExc_RuntimeWarning, "A delay was NaN.")) &&
        PL_SET(shared->warned, PySet_New(NULL));
    return done ? 0 : -1;
}
