/* Small conveniences over the C API. */
#ifndef PL_PYTHON_H
#define PL_PYTHON_H

#include "base/compat.h"

#define PL_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define PL_FASTCALL_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)

/* For a garbage-collected type whose instances only C code makes. */
#define PL_INTERNAL_FLAGS                                                                          \
    (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* Stores a new reference and says whether there was one, for chains of steps that may fail. */
#define PL_SET(field, value) (((field) = (value)) != NULL)

/* For a list of names given as an X macro: PL_NAME_FIELD declares one, and PL_NAME_TEXT spells
 * it for pl_intern(). */
#define PL_NAME_FIELD(name) PyObject *name;
#define PL_NAME_TEXT(name) #name " "

/* Interns each word of `words`, all of which end in a space, into consecutive pointers. */
int pl_intern(void *fields, const char *words);

/* `from module import name`. Returns a new reference. */
PyObject *pl_import(const char *module, const char *name);

/* Creates an immutable type, on a mutable base if need be, and adds it to the module.
 * `base` may be NULL, a class or a tuple of classes. Returns a new reference. */
PyTypeObject *pl_type_add(PyObject *module, PyType_Spec *spec, PyObject *base);

/* Adds a new class, which may be NULL, to the module, and passes the reference on. */
void *pl_class_add(PyObject *module, void *class);

/* Creates an exception class and adds it. `base` may be NULL. Returns a new reference. */
PyObject *pl_exception_add(PyObject *module, const char *name, PyObject *base, const char *doc);

/* The parameters of a function: `positional` of them may be given by position, and the first
 * `required` must be given. With `variadic`, further positional arguments are allowed. */
typedef struct {
    const char *function;
    int positional, required;
    bool variadic;
    const char *names[8];
} pl_signature;

/* Sets `values`, one for each name, to borrowed arguments or NULL. */
int pl_parse(const pl_signature *signature, PyObject *const *args, Py_ssize_t count,
             PyObject *keywords, PyObject **values);

/* For a signature of one required parameter: returns it, borrowed. */
static inline PyObject *pl_parse_one(const pl_signature *signature, PyObject *const *args,
                                     Py_ssize_t count, PyObject *keywords)
{
    PyObject *value = NULL;
    if (count == 1 && keywords == NULL) {
        return args[0];
    }
    return pl_parse(signature, args, count, keywords, &value) < 0 ? NULL : value;
}

/* Adds a module function that becomes a method when it is assigned in a class body. */
int pl_method_add(PyObject *module, PyMethodDef *definition);

/* Calls an attribute with vectorcall arguments. */
PyObject *pl_call_attribute(PyObject *object, PyObject *name, PyObject *const *args,
                            Py_ssize_t count, PyObject *keywords);

/* A new reference to the attribute or, failing that, to the object. Never raises. */
PyObject *pl_method_or_self(PyObject *object, PyObject *name);

/* Whether the exception being raised is one that stops a loop. */
static inline bool pl_error_is_exit(void)
{
    return PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) ||
           PyErr_ExceptionMatches(PyExc_SystemExit);
}

/* Releases a call's result: 0 if there was one, and -1 if the call raised. */
static inline int pl_discard(PyObject *result)
{
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static inline PyObject *pl_none_unless_failed(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static inline PyObject *pl_or_none(void *object)
{
    return Py_NewRef(object != NULL ? (PyObject *)object : Py_None);
}

/* A PyGetSetDef closure that stands for a field, and that field's address in an instance. */
#define PL_FIELD(type, name) (&(size_t){offsetof(type, name)})

static inline void *pl_field_in(void *object, void *closure)
{
    return (char *)object + *(size_t *)closure;
}

/* A getter for an object field, NULL being None. The caller holds whatever guards it. */
static inline PyObject *pl_field_get(void *object, void *closure)
{
    return pl_or_none(*(PyObject **)pl_field_in(object, closure));
}

/* Releases a call's result and returns its truth, or -1. */
static inline int pl_truth(PyObject *result)
{
    int truth = result == NULL ? -1 : PyObject_IsTrue(result);
    Py_XDECREF(result);
    return truth;
}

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

static inline PyObject *pl_raise_errno(int error)
{
    errno = error;
    return PyErr_SetFromErrno(PyExc_OSError);
}

/* The last step in deallocating an instance of one of our types. */
static inline void pl_object_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    type->tp_free(object);
    Py_DECREF(type);
}

/* Appends `item`, which it steals and which may be NULL. */
static inline int pl_list_append_new(PyObject *list, PyObject *item)
{
    int status = item == NULL ? -1 : PyList_Append(list, item);
    Py_XDECREF(item);
    return status;
}

/* What an `except` block does: from pl_except_begin(), which takes the exception being raised, to
 * pl_except_end(), that exception is the one in sys.exc_info(). */
typedef struct {
    PyObject *error, *outer; /* owned */
} pl_except;

static inline pl_except pl_except_begin(void)
{
    PyObject *error = PyErr_GetRaisedException(), *outer = PyErr_GetHandledException();
    PyErr_SetHandledException(error);
    return (pl_except){error, outer};
}

static inline void pl_except_end(pl_except caught)
{
    PyErr_SetHandledException(caught.outer);
    Py_XDECREF(caught.outer);
    Py_DECREF(caught.error);
}

#endif
