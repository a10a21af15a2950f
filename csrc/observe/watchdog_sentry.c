/* The sentry's thread: it reports a loop that is stuck with the GIL held, so it has no thread
 * state.
 *
 * It reads no frame. It holds the mutex, which the running callback needs in order to end or to be
 * cancelled, and follows only references that objects keep from their creation to their end. */
#include "observe/callable.h"
#include "observe/watchdog.h"

#include <unistd.h>

enum { NAME_SIZE = 400, MESSAGE_SIZE = 1024 };

typedef struct {
    char text[NAME_SIZE];
} printable;

/* Escapes what is not ASCII, since encoding a string would allocate. */
static printable text_of(PyObject *name)
{
    printable result = {""};
    size_t used = 0;
    Py_ssize_t length = PyUnicode_GET_LENGTH(name);
    for (Py_ssize_t i = 0; i < length && used + sizeof "\\U00000000" < NAME_SIZE; i++) {
        unsigned c = PyUnicode_READ_CHAR(name, i);
        const char *format = c < 0x80 ? "%c" : c <= 0xFFFF ? "\\u%04x" : "\\U%08x";
        used += (size_t)snprintf(result.text + used, NAME_SIZE - used, format, c);
    }
    return result;
}

static void name_code(PyObject *object, char *name, size_t size)
{
    PyCodeObject *code = (PyCodeObject *)object;
    snprintf(name, size, "%s() at %s:%d", text_of(code->co_qualname).text,
             text_of(code->co_filename).text, code->co_firstlineno);
}

static void name_callback(pl_watchdog *self, PyObject *callback, char *name, size_t size)
{
    PyObject *function = pl_callable_unwrap(callback);
    PyObject *task = pl_callable_task(self->loop, function);
    PyObject *coroutine_name = task == NULL ? NULL : pl_task_coroutine_name(self->loop, task);
    if (coroutine_name != NULL) {
        snprintf(name, size, "a task running %s()", text_of(coroutine_name).text);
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
