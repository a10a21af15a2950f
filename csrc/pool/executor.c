#include "parts.h"

int pl_executor_exec(PyObject *module)
{
    return 0;
}
