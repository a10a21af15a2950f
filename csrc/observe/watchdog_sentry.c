/* The sentry's thread: it reports a loop that is stuck with the GIL held, so it has no thread
 * state.
 *
 * It reads no frame. It holds the mutex, which the running callback needs in order to end or to be
 * cancelled, and follows only references that objects keep from their creation to their end. */
#include "observe/watchdog.h"

#include <unistd.h>

enum { NAME_SIZE = 400, MESSAGE_SIZE = 1024, STABLE_REFERENCES = 4 };

typedef struct {
    PyTypeObject *type;
    PyObject *found;
    int left;
} search;

static int visit(PyObject *object, void *argument)
{
    search *wanted = argument;
    if (PyObject_TypeCheck(object, wanted->type)) {
        wanted->found = object;
    }
    return wanted->found != NULL || --wanted->left == 0;
}

/* The first of an object's leading references to have this type, borrowed, or NULL. asyncio's tasks
 * and coroutines have private layouts, and this reads them without running code or allocating. */
static PyObject *find(PyObject *object, PyTypeObject *layout, PyTypeObject *type)
{
    search wanted = {.type = type, .left = STABLE_REFERENCES};
    layout->tp_traverse(object, visit, &wanted);
    return wanted.found;
}

typedef struct {
    char text[NAME_SIZE];
} printable;

/* Escapes what is not ASCII, since encoding a string would allocate. */
static printable text_of(PyObject *name)
{
    printable result = {""};
    size_t used = 0;
    Py_ssize_t length = name == NULL ? 0 : PyUnicode_GET_LENGTH(name);
    for (Py_ssize_t i = 0; i < length && used + sizeof "\\U00000000" < NAME_SIZE; i++) {
        unsigned c = PyUnicode_READ_CHAR(name, i);
        const char *format = c < 0x80 ? "%c" : c <= 0xFFFF ? "\\u%04x" : "\\U%08x";
        used += (size_t)snprintf(result.text + used, NAME_SIZE - used, format, c);
    }
    return result;
}

/* The task that `callback` steps or wakes, borrowed, or NULL. */
static PyObject *task_of(PyObject *callback, PyTypeObject *task_type)
{
    if (PyCFunction_Check(callback)) {
        PyObject *owner = ((PyCFunctionObject *)callback)->m_self;
        return owner != NULL && PyObject_TypeCheck(owner, task_type) ? owner : NULL;
    }
    bool is_step = strstr(Py_TYPE(callback)->tp_name, "TaskStepMethWrapper") != NULL;
    return is_step ? find(callback, Py_TYPE(callback), task_type) : NULL;
}

static void name_code(PyObject *object, char *name, size_t size)
{
    PyCodeObject *code = (PyCodeObject *)object;
    snprintf(name, size, "%s() at %s:%d", text_of(code->co_qualname).text,
             text_of(code->co_filename).text, code->co_firstlineno);
}

/* The function inside a partial and a method, borrowed, or else the callback. */
static PyObject *unwrap(PyObject *callback)
{
    PyTypeObject *type = Py_TYPE(callback);
    if (strcmp(type->tp_name, "functools.partial") == 0) {
        PyObject *inner = find(callback, type, &PyFunction_Type);
        inner = inner != NULL ? inner : find(callback, type, &PyMethod_Type);
        callback = inner != NULL ? inner : callback;
    }
    return PyMethod_Check(callback) ? ((PyMethodObject *)callback)->im_func : callback;
}

static void name_callback(pl_watchdog *self, PyObject *callback, char *name, size_t size)
{
    PyTypeObject *task_type = (PyTypeObject *)self->loop->shared->task_type;
    PyObject *task = task_of(callback, task_type), *function = unwrap(callback);
    PyObject *coroutine = task == NULL ? NULL : find(task, task_type, &PyCoro_Type);
    if (coroutine != NULL) {
        snprintf(name, size, "a task running %s()",
                 text_of(find(coroutine, &PyCoro_Type, &PyUnicode_Type)).text);
    } else if (PyFunction_Check(function)) {
        name_code(((PyFunctionObject *)function)->func_code, name, size);
    } else if (PyCFunction_Check(function)) {
        snprintf(name, size, "%s()", ((PyCFunctionObject *)function)->m_ml->ml_name);
    } else {
        snprintf(name, size, "a callback of %s", Py_TYPE(function)->tp_name);
    }
}

static void write_report(pl_watchdog *self, int64_t lasted_ns)
{
    char name[MESSAGE_SIZE] = "code outside any callback", message[2 * MESSAGE_SIZE];
    pl_handle *handle = __atomic_load_n(&self->loop->current, __ATOMIC_SEQ_CST);
    if (self->kept_callback != NULL) {
        name_callback(self, self->kept_callback, name, sizeof name);
    } else if (handle != NULL && handle->op->target != NULL && self->native_code != NULL) {
        name_code(self->native_code, name, sizeof name);
    } else if (handle != NULL && handle->callback != NULL) {
        name_callback(self, handle->callback, name, sizeof name);
    }
    int length = snprintf(message, sizeof message,
                          "pyloop: the event loop has been stuck for %.1f s in %s, and native code "
                          "is holding the interpreter, so there is no stack yet\n",
                          pl_seconds(lasted_ns), name);
    pl_watchdog_unlock(self); /* stderr may be a full pipe */
    while (write(STDERR_FILENO, message, (size_t)length) < 0 && errno == EINTR) {
    }
    pl_watchdog_lock(self);
}

void *pl_watchdog_stand_by(void *watchdog)
{
    pl_watchdog *self = watchdog;
    pl_watchdog_lock(self);
    while (!self->is_stopped) {
        int64_t now_ns = pl_real_ns(), due_ns = PL_NEVER;
        if (self->asked_ns != 0 && self->thread != NULL && self->stuck_span != self->spans) {
            due_ns = Py_MAX(self->span_began_ns + self->stuck_ns, self->asked_ns + PL_NS_PER_S);
        }
        if (now_ns < due_ns) {
            pl_watchdog_wait(self, &self->sentry_wake, due_ns);
        } else {
            self->stuck_span = self->spans;
            write_report(self, now_ns - self->span_began_ns);
        }
    }
    pl_watchdog_unlock(self);
    return NULL;
}
