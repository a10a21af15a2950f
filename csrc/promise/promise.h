/* Promises, for the rest of the extension.
 *
 * A promise belongs to one loop, and the caller holds that loop's lock. Settling runs no handler:
 * it queues microtasks, and a promise that has settled ignores it. Arguments are borrowed. */
#ifndef PL_PROMISE_H
#define PL_PROMISE_H

#include "loop/loop.h"

typedef struct pl_promise pl_promise;

/* Returns a new reference to a pending pyloop.Promise. Cast it to PyObject * to hand it out. */
pl_promise *pl_promise_new(pl_loop *loop);

/* Settles with the value as it is. */
int pl_promise_fulfill(pl_promise *promise, PyObject *value);
int pl_promise_reject(pl_promise *promise, PyObject *reason);

/* JavaScript's resolve(): follows a promise, thenable, Future or coroutine, and fulfills with
 * anything else. Call it once at most. */
int pl_promise_resolve(pl_promise *promise, PyObject *value);

/* Rejects with the exception being raised, and clears it. KeyboardInterrupt and SystemExit stay
 * raised, to stop the loop, and the promise is rejected with CancelledError instead. */
int pl_promise_reject_raised(pl_promise *promise);

/* Takes what a call returned: resolves with `result`, which it steals, or rejects if it is NULL. */
int pl_promise_complete(pl_promise *promise, PyObject *result);

#endif
