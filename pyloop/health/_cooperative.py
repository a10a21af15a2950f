"""Slicing long work by time, so that the loop turns in between."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from time import perf_counter
from typing import Generic, TypeVar

from pyloop import _core
from pyloop.health._periods import to_ns

T = TypeVar("T")


async def _give_way() -> None:
    """Resume after the timers and I/O that became due meanwhile; sleep(0) would go before them."""
    loop = asyncio.get_running_loop()
    resumed = loop.create_future()
    timer = loop.call_later(0, lambda: None if resumed.done() else resumed.set_result(None))
    try:
        await resumed
    finally:
        timer.cancel()


class Cooperative(Generic[T]):
    """Items to go through in slices of time. The loop turns after the item that ends a slice."""

    def __init__(self, items: Iterable[T], budget_ms: float = 10) -> None:
        self._budget = to_ns("budget_ms", budget_ms, least=0) / 1e9
        if not (isinstance(items, Iterable) or hasattr(items, "__getitem__")):
            raise TypeError(f"cooperative() takes an iterable, not {type(items).__name__}")
        self._items = items

    async def __aiter__(self) -> AsyncIterator[T]:
        deadline = perf_counter() + self._budget
        for item in self._items:
            yield item
            if perf_counter() >= deadline:
                await _give_way()
                deadline = perf_counter() + self._budget

    def for_each(self, function: Callable[[T], object]) -> _core.Promise[None]:
        """Call `function(item)` for each item, one slice in each check phase from the next on.

        The promise is fulfilled with None after the last item, or rejected with the first error.
        """
        if not callable(function):
            raise TypeError(f"a callable object was expected by for_each(), got {function!r}")
        _core.running_loop("for_each")
        items = iter(self._items)
        promise, resolve, reject = _core.Promise.with_resolvers()

        def run_slice() -> None:
            deadline = perf_counter() + self._budget
            try:
                for item in items:
                    function(item)
                    if perf_counter() >= deadline:
                        _core.set_immediate(run_slice)
                        return
            except Exception as error:
                reject(error)
            else:
                resolve(None)

        _core.set_immediate(run_slice)
        return promise


def cooperative(items: Iterable[T], budget_ms: float = 10) -> Cooperative[T]:
    """Go through `items` by `async for` or for_each(), letting the loop turn every `budget_ms`."""
    return Cooperative(items, budget_ms)
