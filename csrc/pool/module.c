#include "parts.h"

int pl_pool_exec(PyObject *module)
{
    return 0;
}
