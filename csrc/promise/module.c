#include "parts.h"

int pl_promise_exec(PyObject *module)
{
    return 0;
}
