#include "base/state.h"

void *pl_state_create(PyObject *module, int part, size_t size)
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
    for (PyTypeObject *base = type; PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE);
         base = base->tp_base) {
        PyObject *module = ((PyHeapTypeObject *)base)->ht_module;
        PyModuleDef *definition = module == NULL ? NULL : PyModule_GetDef(module);
        if (definition != NULL && definition->m_traverse == pl_state_traverse) {
            return PyModule_GetState(module);
        }
    }
    PyErr_Format(PyExc_TypeError, "%s is not one of pyloop's types", type->tp_name);
    return NULL;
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
