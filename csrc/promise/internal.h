/* What the files of the promise part share.
 *
 * A promise is also a reaction: while it waits for another promise, its source, it is a link in the
 * source's list and holds the handlers. So then() allocates one object. Reactions that nobody can
 * chain to, such as the elements of all(), are promises that never settle. */
#ifndef PL_PROMISE_INTERNAL_H
#define PL_PROMISE_INTERNAL_H

#include "loop/handle.h"
#include "parts.h"
#include "promise/promise.h"

#define PL_PROMISE_NAMES(X)                                                                        \
    X(_asyncio_future_blocking)                                                                    \
    X(add_done_callback)                                                                           \
    X(call_exception_handler)                                                                      \
    X(errors)                                                                                      \
    X(fulfilled)                                                                                   \
    X(get_loop)                                                                                    \
    X(pending)                                                                                     \
    X(reason)                                                                                      \
    X(rejected)                                                                                    \
    X(result)                                                                                      \
    X(then)                                                                                        \
    X(throw)

typedef struct {
    PyTypeObject *promise_type, *resolver_type, *awaiter_type, *part_type;
    PyTypeObject *settled_type, *resolvers_type;
    PyObject *aggregate_error, *rejection_error, *cancelled_error;
    PyObject *current_task, *enter_task, *leave_task, *ensure_future, *isfuture, *iscoroutine;
    struct {
        PL_PROMISE_NAMES(PL_NAME_FIELD)
    } names;
} pl_promise_state;

typedef enum { PL_PENDING, PL_FULFILLED, PL_REJECTED } pl_outcome;

/* Runs as a microtask once `source` has settled. `subject`, borrowed, is the reaction's on_error if
 * it has one and the source was rejected, and else its on_value, or None. */
typedef int (*pl_react)(pl_promise *reaction, pl_promise *source, PyObject *subject);

struct pl_promise {
    PyObject_HEAD
    pl_loop *loop;       /* owned, and never NULL */
    PyObject *result;    /* owned: the value or reason; NULL while pending */
    PyObject *traceback; /* owned: the reason's, as it was at rejection */
    pl_promise *first;   /* owned: the list of reactions */
    PyObject *weaklist;

    /* As a reaction. The first one's `previous` is the last; outside a list it is NULL. */
    pl_promise *next;     /* owned */
    pl_promise *previous; /* borrowed */
    pl_react react;
    PyObject *on_value, *on_error; /* owned */
    PyObject *context;             /* owned; NULL stands for an empty one */

    /* An element's place, or how many elements an aggregate still waits for. For any other promise,
     * which pair of resolving functions is valid. */
    uint32_t number;
    uint8_t outcome;
    uint8_t reprieves; /* how often its report as unhandled was put off */
    bool is_handled;
};

static inline pl_promise_state *pl_promise_shared(pl_loop *loop)
{
    return loop->state->parts[PL_PART_PROMISE];
}

static inline bool pl_is_promise(pl_loop *loop, PyObject *object)
{
    return Py_IS_TYPE(object, pl_promise_shared(loop)->promise_type);
}

enum { PL_SPARE_PROMISES = 2048 };

/* What a loop keeps, from its first promise until it closes. */
typedef struct {
    PyObject_HEAD
    pl_ring fresh, reprieved; /* owned promises, rejected and perhaps unhandled */
    int spare_count;
    pl_promise *spares[PL_SPARE_PROMISES]; /* dead, but each still owns a reference to its type */
} pl_promise_part;

static inline pl_promise_part *pl_promise_part_of(pl_loop *loop)
{
    return (pl_promise_part *)loop->parts[PL_PART_PROMISE];
}

/* part.c */

/* The last step in deallocating a promise, which has been cleared. */
void pl_promise_free(pl_promise *promise);

/* settle.c */

/* Makes `reaction`, whose handlers and context are set, wait for `source` of the same loop. */
int pl_promise_subscribe(pl_promise *source, pl_promise *reaction, pl_react react);
void pl_promise_unsubscribe(pl_promise *source, pl_promise *reaction);
void pl_promise_drop_reactions(pl_promise *source);

/* Queues `react` without waiting, on the microtask queue or on asyncio's. */
int pl_promise_queue(pl_promise *reaction, pl_promise *source, pl_react react);
int pl_promise_queue_soon(pl_promise *reaction, pl_react react);

/* Gives `promise` the outcome of the settled `source`. */
int pl_promise_copy_outcome(pl_promise *promise, pl_promise *source);

/* Keeps a copy of the current context for the reaction's handlers. */
int pl_promise_capture_context(pl_promise *reaction);

/* resolve.c */

/* Promise.resolve(value), as a new reference to a promise of `loop`. A settled promise of another
 * loop is copied, and a pending one refused. */
pl_promise *pl_promise_of(pl_loop *loop, PyObject *value);

/* Raises the error for a promise that is pending on another loop. */
PyObject *pl_promise_refuse_foreign(pl_promise *foreign);

/* Calls `function(resolve, reject)` for the promise, and rejects it if that raises first. */
int pl_promise_execute(pl_promise *promise, PyObject *function);

/* resolver.c */

typedef int (*pl_resolver_action)(pl_promise *promise, PyObject *argument);

/* Returns a new function of one optional argument. The first call of any that were made together
 * performs its action, and later ones do nothing. */
PyObject *pl_resolver_new(pl_promise *promise, pl_resolver_action action);

/* Has `action(promise, future)` performed once the Future is done. */
int pl_resolver_follow(pl_promise *promise, PyObject *future, pl_resolver_action action);

/* rejections.c */

int pl_rejection_track(pl_promise *promise);
void pl_rejection_forget(pl_promise *promise);
PyObject *pl_rejections_close(pl_promise_part *waiting, PyObject *unused);

/* Raises the reason of a rejected promise, wrapped if it cannot be raised as it is. */
void pl_rejection_raise(pl_promise *promise);

/* Returns a new `type(message)` with one attribute set. Steals `message`, which may be NULL. */
PyObject *pl_error_with(PyObject *type, PyObject *message, PyObject *name, PyObject *value);

/* combinators.c */

PyObject *pl_promise_all(PyObject *type, PyObject *items);
PyObject *pl_promise_all_settled(PyObject *type, PyObject *items);
PyObject *pl_promise_any(PyObject *type, PyObject *items);
PyObject *pl_promise_race(PyObject *type, PyObject *items);

/* awaiter.c and async_function.c */

PyObject *pl_promise_await(PyObject *promise);
PyObject *pl_async_function_start(PyObject *module, PyObject *coroutine);

/* Whether the innermost coroutine now running on the loop is an async_function's, or -1. */
int pl_async_function_is_running(pl_loop *loop);

extern PyType_Spec pl_promise_spec, pl_resolver_spec, pl_awaiter_spec, pl_promise_part_spec;

#endif
