"""Running functions on libuv's thread pool."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from inspect import iscoroutinefunction
from typing import Any, TypeAlias, TypeVar, TypeVarTuple

from pyloop import _core
from pyloop._callables import check_callable

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# The arguments are (None, result) or (error, None).
Callback: TypeAlias = Callable[[BaseException | None, Any], object] | None
# A Promise, or None if there was a callback. Any spares callers from testing for None.
Outcome: TypeAlias = _core.Promise[T] | Any


class Job(IntEnum):
    """How the pool treats a function."""

    WORK = 0
    FILE = 1  # runs even if its loop is closed first, because dropping it could lose data
    LOOKUP = 2  # may take only half of the threads

    def submit(
        self,
        public: Callable[..., object],
        callback: Callback,
        function: Callable[[*Ts], T],
        *args: *Ts,
    ) -> Outcome[T]:
        """Call `function(*args)` on the pool, on behalf of the function that the user called."""
        return _core.pool_call(public, callback, None, self, function, args)


def queue_work(
    function: Callable[[*Ts], T], /, *args: *Ts, callback: Callback = None
) -> Outcome[T]:
    """Call `function(*args)` on the thread pool, in a copy of the current context.

    Calls `callback(error, result)` in the poll phase or, without one, returns a Promise.
    """
    check_callable("queue_work", function)
    if iscoroutinefunction(function):
        raise TypeError(f"queue_work() takes a plain function, but {function!r} is an async def")
    return Job.WORK.submit(queue_work, callback, function, *args)


@dataclass(frozen=True, slots=True)
class ThreadPoolStats:
    """The process's thread pool at one moment."""

    size: int
    busy: int
    queued: int
    completed: int
    total_wait_ms: float  # from submission until a thread began, over all jobs that have begun
    max_wait_ms: float


def thread_pool_stats() -> ThreadPoolStats:
    """Describe the pool, which every loop in the process shares. Any thread may call this."""
    size, busy, queued, completed, total_ns, max_ns = _core.pool_stats()
    return ThreadPoolStats(size, busy, queued, completed, total_ns / 1e6, max_ns / 1e6)
