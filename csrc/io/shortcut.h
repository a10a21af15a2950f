/* A shortcut runs the usual case of one of asyncio's own classes in C. All state stays in asyncio's
 * object, which also handles everything unusual, so behaviour follows each Python version. */
#ifndef PL_SHORTCUT_H
#define PL_SHORTCUT_H

#include "io/stream.h"

/* A new reference to such an object's __dict__. That of a class is not safe to touch. */
static inline PyObject *pl_shortcut_fields(PyObject *object)
{
    return PyType_Check(object) ? PyErr_Format(PyExc_TypeError, "expected an instance, not a class")
                                : PyObject_GenericGetDict(object, NULL);
}

/* These read such an object's attributes from its __dict__, in half the time. Neither raises. The
 * first returns a new reference, or NULL. */
static inline PyObject *pl_shortcut_get(PyObject *fields, PyObject *name)
{
    PyObject *value;
    if (PyDict_GetItemRef(fields, name, &value) < 0) {
        PyErr_Clear();
    }
    return value;
}

static inline bool pl_shortcut_has(PyObject *fields, PyObject *name, PyObject *expected)
{
    PyObject *value = pl_shortcut_get(fields, name);
    Py_XDECREF(value);
    return value == expected;
}

/* The receiver for what Loop._speed_up() returned, or NULL if that was no shortcut. */
const pl_receiver *pl_tls_receiver(pl_loop *loop, PyObject *shortcut);
const pl_receiver *pl_reader_receiver(pl_loop *loop, PyObject *shortcut);

#endif
