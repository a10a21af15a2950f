/* What a loop keeps for its promises, and their memory. Reusing it also spares the garbage
 * collector, which counts allocations and would scan each new chain. */
#include "promise/internal.h"

static int add_part(pl_loop *loop)
{
    PyObject *part = PyType_GenericAlloc(pl_promise_shared(loop)->part_type, 0);
    /* The allocation may have run a finalizer. */
    if (part != NULL && loop->parts[PL_PART_PROMISE] == NULL && !loop->closed) {
        loop->parts[PL_PART_PROMISE] = Py_NewRef(part);
    }
    return pl_discard(part);
}

static pl_promise *allocate(pl_loop *loop)
{
    PyTypeObject *type = pl_promise_shared(loop)->promise_type;
    pl_promise_part *part = pl_promise_part_of(loop);
    if (part != NULL && part->spare_count > 0) {
        pl_promise *spare = part->spares[--part->spare_count];
        PyObject_Init((PyObject *)spare, type);
        Py_DECREF(type);
        return spare;
    }
    return part == NULL && add_part(loop) < 0 ? NULL : PyObject_GC_New(pl_promise, type);
}

pl_promise *pl_promise_new(pl_loop *loop)
{
    pl_promise *promise = allocate(loop);
    if (promise != NULL) {
        memset(&promise->loop, 0, sizeof *promise - offsetof(pl_promise, loop));
        promise->loop = (pl_loop *)Py_NewRef(loop);
        PyObject_GC_Track(promise);
    }
    return promise;
}

void pl_promise_free(pl_promise *promise)
{
    pl_loop *loop = promise->loop;
#ifdef Py_GIL_DISABLED
    pl_promise_part *part = NULL; /* any thread may be here, without the loop's lock */
#else
    pl_promise_part *part = pl_promise_part_of(loop);
#endif
    if (part != NULL && part->spare_count < PL_SPARE_PROMISES) {
        part->spares[part->spare_count++] = promise;
    } else {
        pl_object_free(promise);
    }
    Py_DECREF(loop);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    pl_promise_part *part = (pl_promise_part *)self;
    Py_VISIT(Py_TYPE(self));
    for (int at = 0; at < part->spare_count; at++) {
        Py_VISIT(Py_TYPE(part->spares[at]));
    }
    int status = pl_ring_traverse(&part->fresh, visit, arg);
    return status != 0 ? status : pl_ring_traverse(&part->reprieved, visit, arg);
}

static void dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    pl_promise_part *part = (pl_promise_part *)self;
    pl_ring_release(&part->fresh);
    pl_ring_release(&part->reprieved);
    while (part->spare_count > 0) {
        pl_object_free(part->spares[--part->spare_count]);
    }
    pl_object_free(self);
}

static PyMethodDef methods[] = {{"close", PL_METHOD(pl_rejections_close), METH_NOARGS, NULL}, {0}};

PyType_Spec pl_promise_part_spec = {
    .name = "pyloop._core.PromisePart",
    .basicsize = sizeof(pl_promise_part),
    .flags = PL_INTERNAL_FLAGS,
    .slots =
        (PyType_Slot[]){
            {Py_tp_traverse, traverse}, {Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}},
};
