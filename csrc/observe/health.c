#include "parts.h"

int pl_health_exec(PyObject *module)
{
    return 0;
}
