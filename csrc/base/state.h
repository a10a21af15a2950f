/* The module's state: one struct of owned PyObject pointers for each part of the extension.
 *
 * A part declares its struct privately and creates it in its exec function. Deallocators and
 * tp_clear must not use the state, which may be gone by then. */
#ifndef PL_STATE_H
#define PL_STATE_H

#include "base/compat.h"

enum { PL_PART_COUNT = 12 }; /* the layers above share out the numbers below this */

typedef struct {
    void *parts[PL_PART_COUNT];
    size_t sizes[PL_PART_COUNT];
} pl_state;

/* Returns the part's zeroed struct, which holds nothing but object pointers. */
void *pl_state_create(PyObject *module, int part, size_t size);

static inline void *pl_state_part(PyObject *module, int part)
{
    return ((pl_state *)PyModule_GetState(module))->parts[part];
}

/* The state behind one of our types or a subclass of one; NULL with TypeError for any other. */
pl_state *pl_state_of_type(PyTypeObject *type);

int pl_state_traverse(PyObject *module, visitproc visit, void *arg);
int pl_state_clear(PyObject *module);
void pl_state_free(void *module);

#endif
