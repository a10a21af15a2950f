/* The watchdog's work in the loop's thread: timing spans and turns, and reporting the long ones. */
#include "observe/watchdog.h"
#include "observe/callable.h"

#define RELAXED memory_order_relaxed

static pl_moment read_moment(pl_watchdog *self)
{
    return (pl_moment){.at_ns = pl_real_ns(),
                       .cpu_ns = pl_read_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                       .gc_ns = self->gc_ns,
                       .callbacks = self->loop->callbacks};
}

static inline bool is_check_due(pl_watchdog *self)
{
    return pl_read_clock_ns(self->cheap_clock) >=
           atomic_load_explicit(&self->next_check_ns, RELAXED);
}

/* Takes the mutex, so that a callback cannot end while the sentry is reading its name. */
static void begin_span(pl_watchdog *self, pl_moment now)
{
    pl_watchdog_lock(self);
    self->span = now;
    self->span_began_ns = now.at_ns;
    self->spans++;
    self->next_check_ns =
        self->needs_sampler ? 0 : pl_read_clock_ns(self->cheap_clock) + self->grain_ns;
    pl_watchdog_unlock(self);
}

static inline void begin_turn(pl_watchdog *self)
{
    self->turn = self->span;
    self->drain_ns = 0;
    atomic_store_explicit(&self->turn_began_ns, self->turn.at_ns, RELAXED);
    Py_CLEAR(self->samples);
}

/* Sets a field that the sentry reads. Steals `value`, which may be NULL. */
static void replace(pl_watchdog *self, PyObject **field, PyObject *value)
{
    pl_watchdog_lock(self);
    PyObject *previous = *field;
    *field = value;
    pl_watchdog_unlock(self);
    Py_XDECREF(previous);
}

static PyObject *target_of(pl_handle *handle)
{
    PyObject *target = pl_handle_target(handle);
    if (target == NULL) {
        PyErr_Clear();
    }
    return target;
}

static void keep_current(pl_watchdog *self, pl_handle *handle)
{
    self->kept_phase = self->loop->phase;
    replace(self, &self->kept_callback, target_of(handle));
}

/* Returns a Culprit (see _diagnosis.py) for a span that ends with `handle`, or between callbacks if
 * NULL. */
static PyObject *describe_culprit(pl_watchdog *self, pl_handle *handle)
{
    PyObject *context = handle != NULL && handle->context != NULL ? handle->context : Py_None;
    if (self->kept_callback != NULL) {
        return Py_BuildValue("OOi", self->kept_callback, context, self->kept_phase);
    }
    Py_INCREF(context);
    PyObject *target = handle != NULL ? target_of(handle) : NULL;
    return Py_BuildValue("NNi", target ? target : Py_NewRef(Py_None), context, self->loop->phase);
}

/* Returns a Stretch (see _diagnosis.py). */
static PyObject *describe_stretch(pl_moment from, pl_moment to, int64_t drain_ns, PyObject *culprit,
                                  PyObject *samples)
{
    return Py_BuildValue("LLLLLKON", (long long)from.at_ns, (long long)(to.at_ns - from.at_ns),
                         (long long)(to.cpu_ns - from.cpu_ns), (long long)(to.gc_ns - from.gc_ns),
                         (long long)drain_ns, (unsigned long long)(to.callbacks - from.callbacks),
                         culprit, samples != NULL ? Py_NewRef(samples) : PyList_New(0));
}

static void handle_error(pl_watchdog *self)
{
    if (!pl_error_is_exit() || !pl_loop_abort(self->loop)) {
        PyErr_WriteUnraisable(self->listener);
    }
}

/* Calls the listener, with `argument` if there is one. The time it takes is nobody's stall. */
static void tell(pl_watchdog *self, const char *method, PyObject *argument)
{
    self->is_reporting = true;
    PyObject *callable = PyObject_GetAttrString(self->listener, method);
    if (callable == NULL ||
        pl_discard(pl_loop_call(self->loop, callable, &argument, argument != NULL)) < 0) {
        handle_error(self);
    }
    Py_XDECREF(callable);
    begin_span(self, read_moment(self));
    begin_turn(self);
    self->is_reporting = false;
}

/* Steals `stretch`, which is NULL if making it raised. */
static void report(pl_watchdog *self, PyObject *stretch)
{
    if (stretch == NULL) {
        handle_error(self);
    } else {
        tell(self, "on_stall", stretch);
        Py_DECREF(stretch);
    }
}

/* Reports the turn if its many short spans add up to a stall, and begins another. */
static inline void end_turn(pl_watchdog *self, pl_moment ended)
{
    if (ended.at_ns - self->turn.at_ns >= self->threshold_ns) {
        report(self, describe_stretch(self->turn, ended, self->drain_ns, Py_None, self->samples));
    }
    begin_turn(self);
}

/* Keeps a short span's samples, each marked with whose it is, in case the turn grows long. */
static void add_to_turn(pl_watchdog *self, PyObject *fresh, PyObject *culprit)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(fresh); i++) {
        PyList_SetItem(PyList_GET_ITEM(fresh, i), PL_SAMPLE_CULPRIT, Py_NewRef(culprit));
    }
    if (self->samples == NULL) {
        self->samples = Py_NewRef(fresh);
    } else if (PyList_SetSlice(self->samples, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, fresh) < 0) {
        handle_error(self);
    }
}

static bool is_drained(const pl_handle *handle)
{
    return handle != NULL &&
           (handle->op->queue == PL_QUEUE_TICK || handle->op->queue == PL_QUEUE_MICROTASK);
}

/* Steals `fresh`. Reports the span that began at `began` if it was a stall. */
static void review_span(pl_watchdog *self, pl_handle *handle, pl_moment began, PyObject *fresh)
{
    pl_moment ended = self->span;
    PyObject *culprit = describe_culprit(self, handle);
    if (culprit == NULL) {
        handle_error(self);
    } else if (fresh != NULL && ended.at_ns - began.at_ns < self->threshold_ns) {
        add_to_turn(self, fresh, culprit);
    } else {
        end_turn(self, began);
        report(self, describe_stretch(began, ended, 0, culprit, fresh));
    }
    Py_XDECREF(culprit);
    Py_XDECREF(fresh);
}

/* Ends the span, with `handle` or else between callbacks. */
static void checkpoint(pl_watchdog *self, pl_handle *handle)
{
    pl_moment began = self->span;
    PyObject *fresh = self->fresh;
    self->fresh = NULL;
    begin_span(self, read_moment(self));
    int64_t lasted_ns = self->span.at_ns - began.at_ns;
    if (lasted_ns < self->threshold_ns && is_drained(handle)) {
        self->drain_ns += lasted_ns;
    }
    if (lasted_ns >= self->threshold_ns || fresh != NULL) {
        self->is_reporting = true;
        review_span(self, handle, began, fresh);
        self->is_reporting = false;
    }
    replace(self, &self->kept_callback, NULL);
    if (self->needs_sampler && !self->is_stopped) {
        self->needs_sampler = false;
        tell(self, "start_sampler", NULL);
    }
}

static void set_thread(pl_watchdog *self, PyThreadState *thread)
{
    pl_watchdog_lock(self);
    self->thread = thread;
    self->thread_id = PyThread_get_thread_native_id();
    pthread_cond_signal(&self->sampler_wake);
    pl_watchdog_unlock(self);
}

void pl_watchdog_begin(pl_watchdog *self)
{
    begin_span(self, read_moment(self));
    begin_turn(self);
    if (self->loop->current != NULL) {
        /* It began unobserved, so its end may pass unannounced. */
        keep_current(self, self->loop->current);
        self->next_check_ns = 0;
    }
    set_thread(self, PyThreadState_Get());
}

void pl_watchdog_finish(pl_watchdog *self)
{
    if (self->thread != NULL && pl_loop_runs_here(self->loop) && !self->is_reporting) {
        checkpoint(self, self->loop->current);
        end_turn(self, self->span);
    }
    set_thread(self, NULL);
}

static void on_run(pl_observer *observer, pl_loop *loop, bool is_running)
{
    (is_running ? pl_watchdog_begin : pl_watchdog_finish)((pl_watchdog *)observer->owner);
}

static int64_t on_prepare(pl_observer *observer, pl_loop *loop)
{
    pl_watchdog *self = (pl_watchdog *)observer->owner;
    if (is_check_due(self)) {
        checkpoint(self, NULL);
    }
    end_turn(self, self->span);
    return PL_NEVER;
}

static void on_wait(pl_observer *observer, pl_loop *loop, int64_t began_ns, int64_t ended_ns)
{
    pl_watchdog *self = (pl_watchdog *)observer->owner;
    if (is_check_due(self)) {
        begin_span(self, read_moment(self));
    } else {
        self->span.at_ns = ended_ns;
        self->span.callbacks = loop->callbacks;
    }
    begin_turn(self);
    if (ended_ns - began_ns >= self->period_ns) { /* long enough for the sampler to have parked */
        set_thread(self, self->thread);
    }
}

static void on_close(pl_observer *observer, pl_loop *loop)
{
    pl_watchdog_stop((pl_watchdog *)observer->owner);
}

static void on_cancel(pl_observer *observer, pl_handle *handle)
{
    if (handle == handle->loop->current) {
        keep_current((pl_watchdog *)observer->owner, handle);
    }
}

/* The sentry cannot ask a transport for its protocol's method, so it is told beforehand. */
static void note_native_code(pl_watchdog *self, pl_handle *handle)
{
    PyObject *target = target_of(handle);
    PyObject *function = target == NULL ? NULL : pl_callable_unwrap(target);
    PyObject *code = function && PyFunction_Check(function) ? PyFunction_GET_CODE(function) : NULL;
    if (code != self->native_code) {
        replace(self, &self->native_code, Py_XNewRef(code));
    }
    Py_XDECREF(target);
}

static void on_begin(pl_observer *observer, pl_handle *handle)
{
    pl_watchdog *self = (pl_watchdog *)observer->owner;
    if (atomic_load_explicit(&self->next_check_ns, RELAXED) == 0) {
        checkpoint(self, NULL);
    }
    if (handle->op->target != NULL) {
        note_native_code(self, handle);
    }
}

static void on_end(pl_observer *observer, pl_handle *handle)
{
    pl_watchdog *self = (pl_watchdog *)observer->owner;
    if (is_check_due(self)) {
        checkpoint(self, handle);
    } else if (self->kept_callback != NULL) {
        replace(self, &self->kept_callback, NULL);
    }
}

const pl_hooks pl_watchdog_hooks = {.on_run = on_run,
                                    .on_prepare = on_prepare,
                                    .on_wait = on_wait,
                                    .on_close = on_close,
                                    .on_cancel = on_cancel,
                                    .on_begin = on_begin,
                                    .on_end = on_end};
