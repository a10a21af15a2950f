#include "observe/threads.h"

#include <fcntl.h>
#include <unistd.h>

enum { MOST_FRAMES = 512 };

bool pl_thread_is_runnable(unsigned long native_id)
{
    char text[128];
    PyOS_snprintf(text, sizeof text, "/proc/self/task/%lu/stat", native_id);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[Py_MAX(length, 0)] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end != NULL && strncmp(name_end, ") R", 3) == 0;
}

#ifdef Py_GIL_DISABLED
/* What sys._current_frames() uses. That function will not do, because it lets the threads go before
 * their frames can be read. Weak, since not every free-threaded release exports them. */
extern __attribute__((weak, visibility("default"))) void _PyEval_StopTheWorld(PyInterpreterState *);
extern __attribute__((weak, visibility("default"))) void
_PyEval_StartTheWorld(PyInterpreterState *);

void pl_while_threads_halt(void (*body)(void *), void *argument)
{
    if (_PyEval_StopTheWorld != NULL && _PyEval_StartTheWorld != NULL) {
        _PyEval_StopTheWorld(PyInterpreterState_Get());
        body(argument);
        _PyEval_StartTheWorld(PyInterpreterState_Get());
    }
}
#else
void pl_while_threads_halt(void (*body)(void *), void *argument)
{
    PL_NO_COLLECTION_SCOPE();
    body(argument);
}
#endif

int pl_code_line(PyCodeObject *code, int offset)
{
    int line = PyCode_Addr2Line(code, offset);
    while (line <= 0 && offset > 0) {
        line = PyCode_Addr2Line(code, --offset);
    }
    return line > 0 ? line : code->co_firstlineno;
}

PyObject *pl_thread_frames(PyThreadState *thread)
{
    PyObject *frames = PyList_New(0);
    PyFrameObject *frame = frames == NULL ? NULL : PyThreadState_GetFrame(thread);
    while (frame != NULL && frames != NULL && PyList_GET_SIZE(frames) < MOST_FRAMES) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        PyObject *entry = Py_BuildValue("Ni", code, pl_code_line(code, PyFrame_GetLasti(frame)));
        if (entry == NULL || PyList_Append(frames, entry) < 0) {
            Py_CLEAR(frames);
        } else {
            Py_SETREF(frame, PyFrame_GetBack(frame));
        }
        Py_XDECREF(entry);
    }
    Py_XDECREF(frame);
    if (PyErr_Occurred()) {
        Py_CLEAR(frames);
    }
    return frames;
}
