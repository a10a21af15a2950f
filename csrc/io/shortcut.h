/* A shortcut runs the usual case of one of asyncio's own classes in C. All state stays in asyncio's
 * object, which also handles everything unusual, so behaviour follows each Python version. */
#ifndef PL_SHORTCUT_H
#define PL_SHORTCUT_H

#include "io/stream.h"

/* The truth of an attribute, or -1. */
static inline int pl_attribute_is_true(PyObject *object, PyObject *name)
{
    return pl_truth(PyObject_GetAttr(object, name));
}

/* Whether an attribute is that very object, or -1. */
static inline int pl_attribute_is(PyObject *object, PyObject *name, PyObject *expected)
{
    PyObject *value = PyObject_GetAttr(object, name);
    Py_XDECREF(value);
    return value == NULL ? -1 : value == expected;
}

/* An attribute as a size, or -1. */
static inline Py_ssize_t pl_attribute_size(PyObject *object, PyObject *name)
{
    PyObject *value = PyObject_GetAttr(object, name);
    Py_ssize_t size = value == NULL ? -1 : PyLong_AsSsize_t(value);
    Py_XDECREF(value);
    return size;
}

/* The receiver for what Loop._speed_up() returned, or NULL if that was no shortcut. */
const pl_receiver *pl_tls_receiver(pl_loop *loop, PyObject *shortcut);
const pl_receiver *pl_reader_receiver(pl_loop *loop, PyObject *shortcut);

#endif
