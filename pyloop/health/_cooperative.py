"""Slicing long work by time, so that the loop turns in between."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from time import perf_counter
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from pyloop import _core
from pyloop._callables import check_callable
from pyloop._periods import to_ns

T = TypeVar("T")


# For each loop, how many pieces of work are waiting for their next slice. They share the budget.
_waiting = WeakKeyDictionary[asyncio.AbstractEventLoop, int]()


def _count_waiting(change: int = 0) -> int:
    loop = asyncio.get_running_loop()
    count = _waiting[loop] = _waiting.get(loop, 0) + change
    return count


async def _give_way() -> None:
    """Resume after the timers and I/O that became due meanwhile; sleep(0) would go before them."""
    loop = asyncio.get_running_loop()
    resumed = loop.create_future()
    timer = loop.call_later(0, lambda: None if resumed.done() else resumed.set_result(None))
    _count_waiting(1)
    try:
        await resumed
    finally:
        timer.cancel()
        _waiting[loop] -= 1


class Cooperative(Generic[T]):
    """Items to go through in slices of time, each ended before a like item would overrun it."""

    def __init__(self, items: Iterable[T], budget_ms: float = 10) -> None:
        self._budget = to_ns("budget_ms", budget_ms, least=0) / 1e9
        if not (isinstance(items, Iterable) or hasattr(items, "__getitem__")):
            raise TypeError(f"cooperative() takes an iterable, not {type(items).__name__}")
        self._items = items

    def _begin_slice(self) -> tuple[float, float]:
        """Return the time, and when a slice that begins now must end."""
        now = perf_counter()
        return now, now + self._budget / (1 + _count_waiting())

    async def __aiter__(self) -> AsyncIterator[T]:
        if _count_waiting():
            await _give_way()
        before, deadline = self._begin_slice()
        for item in self._items:
            yield item
            now = perf_counter()
            if now - before < deadline - now:
                before = now
            else:
                await _give_way()
                before, deadline = self._begin_slice()

    def for_each(self, function: Callable[[T], object]) -> _core.Promise[None]:
        """Call `function(item)` for each item, one slice in each check phase from the next on.

        The promise is fulfilled with None after the last item, or rejected with the first error.
        """
        check_callable("for_each", function)
        _core.running_loop("for_each")
        items = iter(self._items)
        promise, resolve, reject = _core.Promise.with_resolvers()

        def queue_slice() -> None:
            _core.set_immediate(run_slice)
            _count_waiting(1)

        def run_slice() -> None:
            _count_waiting(-1)
            before, deadline = self._begin_slice()
            try:
                for item in items:
                    function(item)
                    now = perf_counter()
                    if now - before >= deadline - now:
                        queue_slice()
                        return
                    before = now
            except Exception as error:
                reject(error)
            else:
                resolve(None)

        queue_slice()
        return promise


def cooperative(items: Iterable[T], budget_ms: float = 10) -> Cooperative[T]:
    """Go through `items` by `async for` or for_each(), letting the loop turn every `budget_ms`."""
    return Cooperative(items, budget_ms)
