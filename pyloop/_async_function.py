"""JavaScript's async functions."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from pyloop._callables import check_callable
from pyloop._core import Promise, running_loop, start_async_function

P = ParamSpec("P")
T = TypeVar("T")


def async_function(function: Callable[P, Coroutine[Any, Any, T]], /) -> Callable[P, Promise[T]]:
    """Make an `async def` start when called, resume as microtasks and return a Promise.

    It runs in a copy of the caller's context and has no current task, so asyncio.timeout() and
    TaskGroup raise in it.
    """
    check_callable("async_function", function)
    name = getattr(function, "__name__", "async_function")

    @functools.wraps(function)
    def start(*args: P.args, **kwargs: P.kwargs) -> Promise[T]:
        running_loop(name)  # before there is a coroutine to leave unawaited
        return start_async_function(function(*args, **kwargs))

    return start
