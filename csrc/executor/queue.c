/* The default executor's work queue, guarded by the GIL or else by its own lock.
 *
 * At most one worker is being woken at a time, and it wakes the next if it leaves work behind. A
 * burst of short jobs so costs two wake-ups, and a burst of blocking ones still gets every thread.
 * The worker that slept last is woken first, while its caches are warm. */
#include "executor/executor.h"

#include <semaphore.h>

typedef struct sleeper {
    sem_t alarm;
    struct sleeper *next;
    bool is_spinning;    /* atomic */
    bool is_called;      /* its own note that the alarm has been taken */
    unsigned gil_offers; /* pl_gil_offers() when the alarm was posted */
} sleeper;

typedef struct {
    PyObject_HEAD
    pl_executor_state *shared; /* borrowed: our type keeps the module alive */
    pl_lock lock;
    pl_ring items;     /* owned: jobs, and whatever put() was given */
    sleeper *sleepers; /* each on its thread's stack */
    size_t idle;       /* workers that will take an item: asleep, waking or about to look */
    unsigned forks, forks_at_birth;
    bool is_waking;
    bool is_closed; /* None was put, which tells the workers to end */
} job_queue;

/* A forked child has none of its parent's workers. */
static void forget_lost_workers(job_queue *queue)
{
    if (queue->forks != pl_fork_count()) {
        queue->forks = pl_fork_count();
        queue->sleepers = NULL;
        queue->idle = 0;
        queue->is_waking = false;
    }
}

static void wake_if_needed(job_queue *queue)
{
    forget_lost_workers(queue);
    sleeper *worker = queue->sleepers;
    if (worker != NULL && queue->items.size > 0 && !queue->is_waking) {
        queue->sleepers = worker->next;
        queue->is_waking = true;
        worker->gil_offers = pl_gil_offers();
        sem_post(&worker->alarm);
    }
}

static int push_lock_held(job_queue *queue, PyObject *item)
{
    if (pl_ring_push_object(&queue->items, item) < 0) {
        return -1;
    }
    wake_if_needed(queue);
    return 0;
}

static bool may_begin(void *argument)
{
    sleeper *self = argument;
    int posted = 0;
    if (!self->is_called && sem_getvalue(&self->alarm, &posted) == 0 && posted > 0) {
        self->is_called = sem_trywait(&self->alarm) == 0;
    }
    return self->is_called && (!PL_HAS_GIL || self->gil_offers != pl_gil_offers());
}

/* After a job, the next often comes sooner than a thread could go to sleep and be woken. */
static void sleep_lock_held(job_queue *queue, pl_wakeup *owed, pl_spin *spin)
{
    bool spins = spin != NULL;
    sleeper self = {.next = queue->sleepers, .is_spinning = spins};
    sem_init(&self.alarm, 0, 0);
    queue->sleepers = &self;
    pl_ring_trim(&queue->items);
    int depth = pl_lock_suspend(&queue->lock);
    PyThreadState *thread = PyEval_SaveThread();
    pl_wakeup_ring(owed);
    if (spins) {
        pl_spin_until(spin, may_begin, &self);
        __atomic_store_n(&self.is_spinning, false, __ATOMIC_RELAXED);
    }
    while (!self.is_called && sem_wait(&self.alarm) < 0) { /* interrupted by a signal */
    }
    PyEval_RestoreThread(thread);
    pl_lock_resume(&queue->lock, depth);
    sem_destroy(&self.alarm);
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): the waker unlinked it
    queue->is_waking = false;
}

static void become_idle(job_queue *queue)
{
    PL_LOCK(queue);
    forget_lost_workers(queue);
    queue->idle++;
}

/* Waits for an item as an idle worker, and pays the wake-up that its last job owes. */
static PyObject *take(job_queue *queue, pl_wakeup *owed, pl_spin *spin)
{
    bool may_spin = owed->bell != NULL; /* a loop was waiting for the last job */
    if (!PL_HAS_GIL) {
        pl_wakeup_ring(owed); /* waiting for the lock could keep a closing loop waiting for us */
    }
    PL_LOCK(queue);
    while (queue->items.size == 0) {
        sleep_lock_held(queue, owed, may_spin && pl_spin_is_worthwhile(spin) ? spin : NULL);
        may_spin = false;
    }
    PyObject *item = pl_ring_pop(&queue->items);
    queue->idle--;
    wake_if_needed(queue);
    pl_wakeup_ring(owed);
    return item;
}

static PyObject *queue_get(job_queue *queue, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords)
{
    /* The worker calls this while it handles queue.Empty, which jobs must not see. */
    PyObject *handled = PyErr_GetHandledException();
    PyErr_SetHandledException(Py_None);
    pl_wakeup owed = {0};
    pl_spin spin = {0};
    become_idle(queue);
    for (;;) {
        PyObject *item = take(queue, &owed, &spin);
        if (!Py_IS_TYPE(item, queue->shared->job_type)) {
            PyErr_SetHandledException(handled != NULL ? handled : Py_None);
            Py_XDECREF(handled);
            return item;
        }
        pl_executor_job_run((pl_executor_job *)item);
        become_idle(queue); /* first, so that whoever hears of this job starts no new thread */
        owed = pl_executor_job_finish((pl_executor_job *)item);
    }
}

static PyObject *queue_get_nowait(job_queue *queue, PyObject *unused)
{
    {
        PL_LOCK(queue);
        if (queue->items.size > 0) {
            return pl_ring_pop(&queue->items);
        }
    }
    PyObject *empty = pl_import("_queue", "Empty");
    if (empty != NULL) {
        PyErr_SetNone(empty);
        Py_DECREF(empty);
    }
    return NULL;
}

static PyObject *queue_put(job_queue *queue, PyObject *item)
{
    PL_LOCK(queue);
    queue->is_closed |= item == Py_None;
    return pl_none_unless_failed(push_lock_held(queue, item));
}

/* Returns whether the job was accepted, or -1. */
static int offer(job_queue *queue, pl_executor_job *job, bool may_wait, bool *is_awaited)
{
    PL_LOCK(queue);
    forget_lost_workers(queue);
    if (queue->is_closed || (!may_wait && queue->items.size >= queue->idle)) {
        return 0;
    }
    sleeper *next = queue->is_waking ? NULL : queue->sleepers;
    *is_awaited = next != NULL && __atomic_load_n(&next->is_spinning, __ATOMIC_RELAXED);
    return push_lock_held(queue, (PyObject *)job) < 0 ? -1 : 1;
}

static PyObject *queue_offer(job_queue *queue, PyObject *const *args, Py_ssize_t count)
{
    if (count != 5 || !PyDict_CheckExact(args[1]) || !PyTuple_Check(args[3])) {
        return PyErr_Format(PyExc_TypeError,
                            "offer() needs a loop, its holds, a function, a tuple and a bool");
    }
    pl_loop *loop = pl_loop_cast(PyType_GetModuleState(Py_TYPE(queue)), args[0]);
    pl_executor_job *job =
        loop ? pl_executor_job_new(queue->shared, loop, args[1], args[2], args[3]) : NULL;
    if (job == NULL) {
        return NULL;
    }
    bool is_awaited = false;
    int accepted = offer(queue, job, args[4] == Py_True, &is_awaited);
    if (is_awaited) {
        PL_LOCK(loop);
        loop->has_eager_worker = true;
    }
    PyObject *error = PyErr_GetRaisedException();
    if (accepted <= 0) {
        pl_executor_job_release_hold(job);
    }
    PyObject *future = accepted < 0 ? NULL : pl_or_none(accepted ? job->future : NULL);
    Py_DECREF(job);
    PyErr_SetRaisedException(error);
    return future;
}

static PyObject *queue_qsize(job_queue *queue, PyObject *unused)
{
    PL_LOCK(queue);
    return PyLong_FromSize_t(queue->items.size);
}

static PyObject *queue_empty(job_queue *queue, PyObject *unused)
{
    PL_LOCK(queue);
    return PyBool_FromLong(queue->items.size == 0);
}

static PyObject *queue_has_enough_workers(job_queue *queue, PyObject *unused)
{
    PL_LOCK(queue);
    forget_lost_workers(queue);
    return PyBool_FromLong(queue->items.size <= queue->idle);
}

static PyObject *queue_is_inherited(PyObject *self, void *unused)
{
    return PyBool_FromLong(((job_queue *)self)->forks_at_birth != pl_fork_count());
}

static PyObject *queue_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    job_queue *queue = (job_queue *)PyType_GenericAlloc(type, 0);
    if (queue != NULL) {
        queue->shared = ((pl_state *)PyType_GetModuleState(type))->parts[PL_PART_EXECUTOR];
        queue->forks = queue->forks_at_birth = pl_fork_count();
    }
    return (PyObject *)queue;
}

static int queue_traverse(job_queue *queue, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(queue));
    return pl_ring_traverse(&queue->items, visit, arg);
}

static int queue_clear(job_queue *queue)
{
    pl_ring_release(&queue->items);
    return 0;
}

static void queue_dealloc(job_queue *queue)
{
    PyObject_GC_UnTrack(queue);
    Py_TRASHCAN_BEGIN(queue, queue_dealloc);
    queue_clear(queue);
    pl_object_free(queue);
    Py_TRASHCAN_END;
}

static PyMethodDef methods[] = {
    {"offer", PL_METHOD(queue_offer), METH_FASTCALL, NULL},
    {"put", PL_METHOD(queue_put), METH_O, NULL},
    {"get", PL_METHOD(queue_get), PL_FASTCALL_KEYWORDS, NULL},
    {"get_nowait", PL_METHOD(queue_get_nowait), METH_NOARGS, NULL},
    {"qsize", PL_METHOD(queue_qsize), METH_NOARGS, NULL},
    {"empty", PL_METHOD(queue_empty), METH_NOARGS, NULL},
    {"has_enough_workers", PL_METHOD(queue_has_enough_workers), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {{"is_inherited", queue_is_inherited, NULL, NULL, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_getset, properties},
    {Py_tp_new, queue_new},
    {Py_tp_methods, methods},
    {Py_tp_traverse, queue_traverse},
    {Py_tp_clear, queue_clear},
    {Py_tp_dealloc, queue_dealloc},
    {0},
};

PyType_Spec pl_executor_queue_spec = {
    .name = "pyloop._core.ExecutorQueue",
    .basicsize = sizeof(job_queue),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};
