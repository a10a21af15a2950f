#include "parts.h"

int pl_simulation_exec(PyObject *module)
{
    return 0;
}
