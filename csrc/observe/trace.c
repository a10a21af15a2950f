#include "parts.h"

int pl_trace_exec(PyObject *module)
{
    return 0;
}
