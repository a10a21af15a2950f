"""Running functions on libuv's thread pool, and what the modules built on it share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, TypeVarTuple

from pyloop import _core

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# The arguments are (None, result) or (error, None).
Callback: TypeAlias = Callable[[BaseException | None, Any], object] | None
# A Promise, or None if there was a callback. Any spares callers from testing for None.
Outcome: TypeAlias = _core.Promise[T] | Any
Data: TypeAlias = "str | ReadableBuffer"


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


def to_bytes(data: Data, encoding: str = "utf-8") -> bytes:
    """Encode text, and copy anything that could change while a thread reads it."""
    if type(data) is bytes:
        return data
    if isinstance(data, str):
        return str.encode(data, encoding)
    try:
        return bytes(memoryview(data))
    except TypeError:
        raise TypeError(f"expected str or a bytes-like object, not {type(data).__name__}") from None


def check_encoding(encoding: str) -> None:
    """Raise LookupError now, and not after the work, unless this names a text encoding."""
    "".encode(encoding)


def queue_work(
    function: Callable[[*Ts], T], /, *args: *Ts, callback: Callback = None
) -> Outcome[T]:
    """Call `function(*args)` on the thread pool, in a copy of the current context.

    Calls `callback(error, result)` in the poll phase or, without one, returns a Promise.
    """
    if not callable(function):
        raise TypeError(f"a callable object was expected by queue_work(), got {function!r}")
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
