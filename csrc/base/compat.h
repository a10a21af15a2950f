/* Every check of Python's version, and the hints that we give the compiler.
 * Include this before any system header: Python.h sets the feature macros. */
#ifndef PL_COMPAT_H
#define PL_COMPAT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From 3.12 a class's weak reference list sits before the object, not among its slots. */
#define PL_WEAKLIST_IS_A_SLOT (PY_VERSION_HEX < 0x030C0000)
/* From 3.12 the garbage collector runs between bytecodes, and never inside an allocation. */
#define PL_ALLOCATION_COLLECTS (PY_VERSION_HEX < 0x030C0000)
/* From 3.14 cancel() in another thread waits for a running call_soon_threadsafe() callback. */
#define PL_CANCEL_WAITS (PY_VERSION_HEX >= 0x030E0000)
/* From 3.13 Server._attach() and _detach() take the transport. */
#define PL_SERVER_KNOWS_CLIENTS (PY_VERSION_HEX >= 0x030D0000)
/* From 3.14 every release's create_task() passes `eager_start` on to Task(). */
#define PL_CREATE_TASK_TAKES_EAGER_START (PY_VERSION_HEX >= 0x030E0000)
/* From 3.15 all of a transport's callbacks share one context. */
#define PL_TRANSPORT_SHARES_CONTEXT (PY_VERSION_HEX >= 0x030F0000)

/* How asyncio's TypeError names what write() takes. */
#if PY_VERSION_HEX >= 0x030E0000
#define PL_WRITABLE_TYPES "a bytes, bytearray, or memoryview object"
#else
#define PL_WRITABLE_TYPES "a bytes-like object"
#endif

#if PY_VERSION_HEX < 0x030C0000
#include <structmember.h>
#define Py_T_BOOL T_BOOL
#define Py_T_INT T_INT
#define Py_T_PYSSIZET T_PYSSIZET
#define Py_READONLY READONLY

/* Python's own crashes if it cannot allocate. These are its two halves. */
PyAPI_FUNC(void) pl_bind_thread_state(PyThreadState *thread) __asm__("_PyThreadState_SetCurrent");

static inline PyThreadState *pl_new_thread_state(PyInterpreterState *interpreter)
{
    PyThreadState *thread = _PyThreadState_Prealloc(interpreter);
    if (thread != NULL) {
        pl_bind_thread_state(thread);
    }
    return thread;
}
#define PyThreadState_New pl_new_thread_state

static inline PyObject *PyErr_GetRaisedException(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(value, traceback);
    }
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

static inline void PyErr_SetRaisedException(PyObject *error)
{
    if (error == NULL) {
        PyErr_Clear();
    } else {
        PyErr_Restore(Py_NewRef(Py_TYPE(error)), error, PyException_GetTraceback(error));
    }
}
#endif

#if PY_VERSION_HEX < 0x030D0000
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#define PyObject_GetOptionalAttr _PyObject_LookupAttr

static inline int PyDict_GetItemRef(PyObject *dict, PyObject *key, PyObject **value)
{
    *value = Py_XNewRef(PyDict_GetItemWithError(dict, key));
    return *value != NULL ? 1 : PyErr_Occurred() ? -1 : 0;
}

static inline int PyWeakref_GetRef(PyObject *reference, PyObject **object)
{
    PyObject *found = PyWeakref_GetObject(reference);
    *object = found == Py_None ? NULL : Py_XNewRef(found);
    return found == NULL ? -1 : *object != NULL;
}
#endif

/* Before 3.12 an allocation can start a collection, whose finalizers may change anything or give up
 * the GIL. This keeps the collector off until the enclosing block ends. */
#if PY_VERSION_HEX < 0x030C0000
static inline void pl_resume_collector(const int *was_collecting)
{
    if (*was_collecting) {
        PyGC_Enable();
    }
}

#define PL_NO_COLLECTION_SCOPE()                                                                   \
    int was_collecting __attribute__((cleanup(pl_resume_collector), unused)) = PyGC_Disable()
#else
#define PL_NO_COLLECTION_SCOPE() (void)0
#endif

/* The module slots that only newer versions know; they can be spelled out from 3.13. */
#if PY_VERSION_HEX >= 0x030D0000
#define PL_MODULE_GIL_SLOT {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#else
#define PL_MODULE_GIL_SLOT
#endif

/* A hot function has everything that it calls inlined, but for what is marked otherwise. After a
 * system call that matters twice over, as every return on the way out is then mispredicted. */
#define PL_HOT __attribute__((hot, flatten))
#define PL_NOINLINE __attribute__((noinline))
#define PL_COLD __attribute__((cold, noinline))

#ifdef Py_GIL_DISABLED
#define PL_HAS_GIL false
#else
#define PL_HAS_GIL true
#endif

/* Whether the caller holds the only reference. Without a GIL that cannot be known, so no. */
static inline bool pl_is_unshared(PyObject *object)
{
    return PL_HAS_GIL && Py_REFCNT(object) == 1;
}

#endif
