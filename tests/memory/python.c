/* The interpreter, linked with a sanitizer's runtime. Unlike LD_PRELOAD, this reaches each Python
 * subprocess of the tests and no other program. */
#include <Python.h>

int main(int count, char **arguments)
{
    return Py_BytesMain(count, arguments);
}
