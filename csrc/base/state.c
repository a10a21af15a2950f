#include "base/state.h"

void *pl_state_create(PyObject *module, pl_part part, size_t size)
{
    pl_state *state = PyModule_GetState(module);
    state->parts[part] = PyMem_Calloc(1, size);
    if (state->parts[part] == NULL) {
        return PyErr_NoMemory();
    }
    state->sizes[part] = size / sizeof(PyObject *);
    return state->parts[part];
}

pl_state *pl_state_of_type(PyTypeObject *type)
{
    PyObject *module = PyType_GetModuleByDef(type, &pl_module);
    return module == NULL ? NULL : PyModule_GetState(module);
}

int pl_state_traverse(PyObject *module, visitproc visit, void *arg)
{
    pl_state *state = PyModule_GetState(module);
    for (int part = 0; part < PL_PART_COUNT; part++) {
        for (size_t i = 0; i < state->sizes[part]; i++) {
            Py_VISIT(((PyObject **)state->parts[part])[i]);
        }
    }
    return 0;
}

int pl_state_clear(PyObject *module)
{
    pl_state *state = PyModule_GetState(module);
    for (int part = 0; part < PL_PART_COUNT; part++) {
        for (size_t i = 0; i < state->sizes[part]; i++) {
            Py_CLEAR(((PyObject **)state->parts[part])[i]);
        }
    }
    return 0;
}

void pl_state_free(void *module)
{
    pl_state *state = PyModule_GetState(module);
    pl_state_clear(module);
    for (int part = 0; part < PL_PART_COUNT; part++) {
        PyMem_Free(state->parts[part]);
    }
}
