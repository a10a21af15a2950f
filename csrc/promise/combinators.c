/* Promise.all(), all_settled(), any() and race().
 *
 * The aggregate keeps the list of results in its on_value, and each element keeps the aggregate in
 * its own. A combinator is what it does with an element, and what it does after the last. */
#include "promise/internal.h"

typedef int (*finisher)(pl_promise *aggregate, PyObject *results);

static int reject_with_all(pl_promise *aggregate, PyObject *reasons)
{
    pl_promise_state *shared = pl_promise_shared(aggregate->loop);
    PyObject *error =
        pl_error_with(shared->aggregate_error, PyUnicode_FromString("all promises were rejected"),
                      shared->names.errors, reasons);
    int status = error == NULL ? -1 : pl_promise_reject(aggregate, error);
    Py_XDECREF(error);
    return status;
}

static int count_down(pl_promise *aggregate, finisher finish)
{
    if (--aggregate->number > 0 || aggregate->on_value == NULL) {
        return 0;
    }
    PyObject *results = aggregate->on_value;
    aggregate->on_value = NULL;
    int status = finish == NULL ? 0 : finish(aggregate, results);
    Py_DECREF(results);
    return status;
}

/* Steals `result`. */
static int record(pl_promise *element, PyObject *result, finisher finish)
{
    pl_promise *aggregate = (pl_promise *)element->on_value;
    if (result == NULL || aggregate->on_value == NULL) {
        return pl_discard(result);
    }
    return PyList_SetItem(aggregate->on_value, element->number, result) < 0
               ? -1
               : count_down(aggregate, finish);
}

static int decide(pl_promise *element, pl_promise *source, PyObject *unused)
{
    pl_promise *aggregate = (pl_promise *)element->on_value;
    Py_CLEAR(aggregate->on_value);
    return pl_promise_copy_outcome(aggregate, source);
}

static int collect_value(pl_promise *element, pl_promise *source, PyObject *unused)
{
    return source->outcome == PL_FULFILLED
               ? record(element, Py_NewRef(source->result), pl_promise_fulfill)
               : decide(element, source, NULL);
}

static int collect_reason(pl_promise *element, pl_promise *source, PyObject *unused)
{
    return source->outcome == PL_REJECTED
               ? record(element, Py_NewRef(source->result), reject_with_all)
               : decide(element, source, NULL);
}

static int collect_outcome(pl_promise *element, pl_promise *source, PyObject *unused)
{
    pl_promise_state *shared = pl_promise_shared(element->loop);
    bool is_fulfilled = source->outcome == PL_FULFILLED;
    PyObject *settled = PyStructSequence_New(shared->settled_type);
    if (settled != NULL) {
        PyObject *status = is_fulfilled ? shared->names.fulfilled : shared->names.rejected;
        PyStructSequence_SetItem(settled, 0, Py_NewRef(status));
        PyStructSequence_SetItem(settled, 1, pl_or_none(is_fulfilled ? source->result : NULL));
        PyStructSequence_SetItem(settled, 2, pl_or_none(is_fulfilled ? NULL : source->result));
    }
    return record(element, settled, pl_promise_fulfill);
}

static int add_element(pl_promise *aggregate, PyObject *results, PyObject *item, pl_react react)
{
    if (PyList_GET_SIZE(results) >= INT32_MAX) {
        PyErr_SetString(PyExc_OverflowError, "cannot combine more than 2**31 - 1 promises");
        return -1;
    }
    pl_promise *source = pl_promise_of(aggregate->loop, item);
    pl_promise *element = source == NULL ? NULL : pl_promise_new(aggregate->loop);
    int status = -1;
    if (element != NULL && PyList_Append(results, Py_None) == 0) {
        element->number = (uint32_t)PyList_GET_SIZE(results) - 1;
        element->on_value = Py_NewRef(aggregate);
        aggregate->number++;
        status = pl_promise_subscribe(source, element, react);
    }
    Py_XDECREF(element);
    Py_XDECREF(source);
    return status;
}

static PyObject *next_item(pl_loop *loop, PyObject *iterator)
{
    int depth = pl_lock_suspend(&loop->lock);
    PyObject *item = PyErr_CheckSignals() < 0 ? NULL : PyIter_Next(iterator);
    pl_lock_resume(&loop->lock, depth);
    return item;
}

static int add_elements(pl_promise *aggregate, PyObject *items, pl_react react)
{
    PyObject *results = PyList_New(0), *iterator = results ? PyObject_GetIter(items) : NULL, *item;
    int status = iterator == NULL ? -1 : 0;
    aggregate->on_value = Py_XNewRef(results);
    while (status == 0 && (item = next_item(aggregate->loop, iterator)) != NULL) {
        status = add_element(aggregate, results, item, react);
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    Py_XDECREF(results);
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *combine(const char *name, PyObject *items, pl_react react, finisher finish)
{
    pl_loop *loop = pl_loop_running(name);
    if (loop == NULL) {
        return NULL;
    }
    PL_LOCK(loop);
    pl_promise *aggregate = pl_promise_new(loop);
    if (aggregate == NULL) {
        return NULL;
    }
    aggregate->number = 1; /* the iteration itself */
    if ((add_elements(aggregate, items, react) < 0 ? pl_promise_reject_raised(aggregate)
                                                   : count_down(aggregate, finish)) < 0) {
        Py_CLEAR(aggregate);
    }
    return (PyObject *)aggregate;
}

PyObject *pl_promise_all(PyObject *type, PyObject *items)
{
    return combine("Promise.all", items, collect_value, pl_promise_fulfill);
}

PyObject *pl_promise_all_settled(PyObject *type, PyObject *items)
{
    return combine("Promise.all_settled", items, collect_outcome, pl_promise_fulfill);
}

PyObject *pl_promise_any(PyObject *type, PyObject *items)
{
    return combine("Promise.any", items, collect_reason, reject_with_all);
}

PyObject *pl_promise_race(PyObject *type, PyObject *items)
{
    return combine("Promise.race", items, decide, NULL);
}
