#include "base/python.h"

int pl_intern(void *fields, const char *words)
{
    PyObject **field = fields;
    for (const char *end; (end = strchr(words, ' ')) != NULL; words = end + 1, field++) {
        *field = PyUnicode_FromStringAndSize(words, end - words);
        if (*field == NULL) {
            return -1;
        }
        PyUnicode_InternInPlace(field);
    }
    return 0;
}

PyObject *pl_import(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *value = imported == NULL ? NULL : PyObject_GetAttrString(imported, name);
    Py_XDECREF(imported);
    return value;
}

void *pl_class_add(PyObject *module, void *class)
{
    if (class != NULL && PyModule_AddType(module, class) < 0) {
        Py_DECREF(class);
        return NULL;
    }
    return class;
}

PyObject *pl_exception_add(PyObject *module, const char *name, PyObject *base, const char *doc)
{
    return pl_class_add(module, PyErr_NewExceptionWithDoc(name, doc, base, NULL));
}

PyTypeObject *pl_type_add(PyObject *module, PyType_Spec *spec, PyObject *base)
{
    PyTypeObject *type = pl_class_add(module, PyType_FromModuleAndSpec(module, spec, base));
    if (type == NULL) {
        return NULL;
    }
    /* Set afterwards, because a spec may not ask for it on asyncio's mutable classes. Without it
     * a program could swap __new__ or __class__ and reach uninitialised fields. */
    type->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
    return type;
}

int pl_method_add(PyObject *module, PyMethodDef *definition)
{
    PyObject *function = PyCFunction_New(definition, module);
    PyObject *method = function == NULL ? NULL : PyInstanceMethod_New(function);
    int status = PyModule_AddObjectRef(module, definition->ml_name, method);
    Py_XDECREF(method);
    Py_XDECREF(function);
    return status;
}

PyObject *pl_call_attribute(PyObject *object, PyObject *name, PyObject *const *args,
                            Py_ssize_t count, PyObject *keywords)
{
    PyObject *callable = PyObject_GetAttr(object, name);
    PyObject *result =
        callable ? PyObject_Vectorcall(callable, args, (size_t)count, keywords) : NULL;
    Py_XDECREF(callable);
    return result;
}

PyObject *pl_method_or_self(PyObject *object, PyObject *name)
{
    Py_INCREF(object);
    PyObject *method = PyObject_GetAttr(object, name);
    if (method == NULL) {
        PyErr_Clear();
        return object;
    }
    Py_DECREF(object);
    return method;
}

static int parse_keyword(const pl_signature *signature, PyObject *keyword, PyObject *value,
                         PyObject **values)
{
    for (int i = 0; signature->names[i] != NULL; i++) {
        if (PyUnicode_CompareWithASCIIString(keyword, signature->names[i]) != 0) {
            continue;
        }
        if (values[i] != NULL) {
            PyErr_Format(PyExc_TypeError, "%s() got multiple values for argument %R",
                         signature->function, keyword);
            return -1;
        }
        values[i] = value;
        return 0;
    }
    PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", signature->function,
                 keyword);
    return -1;
}

PL_NOINLINE int pl_parse(const pl_signature *signature, PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords, PyObject **values)
{
    if (count > signature->positional && !signature->variadic) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments (%zd given)",
                     signature->function, signature->positional, count);
        return -1;
    }
    for (int i = 0; signature->names[i] != NULL; i++) {
        values[i] = i < count && i < signature->positional ? args[i] : NULL;
    }
    for (Py_ssize_t i = 0; keywords != NULL && i < PyTuple_GET_SIZE(keywords); i++) {
        if (parse_keyword(signature, PyTuple_GET_ITEM(keywords, i), args[count + i], values) < 0) {
            return -1;
        }
    }
    for (int i = 0; i < signature->required; i++) {
        if (values[i] == NULL) {
            PyErr_Format(PyExc_TypeError, "%s() missing required argument '%s'",
                         signature->function, signature->names[i]);
            return -1;
        }
    }
    return 0;
}
