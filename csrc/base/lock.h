/* A re-entrant lock that stands in for the GIL on free-threaded builds and is nothing otherwise.
 *
 * A critical section would not do: asyncio's tasks take their own between ours, and re-entering
 * one through another costs a trip through the scheduler. */
#ifndef PL_LOCK_H
#define PL_LOCK_H

#include "base/compat.h"

#include <stdatomic.h>

typedef struct {
#ifdef Py_GIL_DISABLED
    PyMutex mutex;
    atomic_ulong owner;
#endif
    int depth;
} pl_lock;

static inline pl_lock *pl_lock_acquire(pl_lock *lock)
{
#ifdef Py_GIL_DISABLED
    unsigned long self = PyThread_get_thread_ident();
    if (atomic_load_explicit(&lock->owner, memory_order_relaxed) != self) {
        PyMutex_Lock(&lock->mutex);
        atomic_store_explicit(&lock->owner, self, memory_order_relaxed);
    }
    lock->depth++;
#endif
    return lock;
}

static inline void pl_lock_release(pl_lock **held)
{
#ifdef Py_GIL_DISABLED
    if (--(*held)->depth == 0) {
        atomic_store_explicit(&(*held)->owner, 0, memory_order_relaxed);
        PyMutex_Unlock(&(*held)->mutex);
    }
#endif
}

/* Lets go of a held lock entirely; pass the result to pl_lock_resume(). */
static inline int pl_lock_suspend(pl_lock *lock)
{
#ifdef Py_GIL_DISABLED
    int depth = lock->depth;
    lock->depth = 1;
    pl_lock_release(&lock);
    return depth;
#else
    return 0;
#endif
}

static inline void pl_lock_resume(pl_lock *lock, int depth)
{
#ifdef Py_GIL_DISABLED
    pl_lock_acquire(lock)->depth = depth;
#endif
}

/* Holds the lock until the enclosing block ends. */
#define PL_LOCK_SCOPE(lock)                                                                        \
    __auto_type scope_lock __attribute__((cleanup(pl_lock_release), unused)) = pl_lock_acquire(lock)

#endif
