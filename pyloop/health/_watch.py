"""Naming the line that blocked the loop."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, Self

from pyloop._periods import to_ns
from pyloop.health._diagnosis import Variables
from pyloop.health._ledger import Ledger
from pyloop.health._lookout import Lookout
from pyloop.health._stall import BlockingLine, Stall
from pyloop.health._subscribing import subscribe


def _check_variables(context_vars: Iterable[ContextVar[Any] | str]) -> Variables:
    is_many = isinstance(context_vars, Iterable) and not isinstance(context_vars, str)
    variables: list[Any] = list(context_vars) if is_many else [context_vars]
    for variable in variables:
        if not isinstance(variable, ContextVar | str):
            raise TypeError(f"context_vars takes ContextVars or their names, not {variable!r}")
    return variables


class Watch:
    """The stalls of a loop, from watch() until stop(). Any thread may read them."""

    def __init__(
        self,
        threshold_ms: float = 100,
        on_stall: Callable[[Stall], object] | None = None,
        *,
        context_vars: Iterable[ContextVar[Any] | str] = (),
    ) -> None:
        if on_stall is not None and (
            not callable(on_stall) or inspect.iscoroutinefunction(on_stall)
        ):
            raise TypeError(f"on_stall must be a plain function, not {on_stall!r}")
        self.threshold_ms = threshold_ms
        self._ledger = Ledger()
        self._on_stall = self._ledger.log if on_stall is None else on_stall
        lookout = Lookout(threshold_ms, self._hear, _check_variables(context_vars))
        self._subscription = subscribe(lookout)

    def _hear(self, stall: Stall) -> None:
        self._ledger.add(stall)
        self._on_stall(stall)

    @property
    def stalls(self) -> list[Stall]:
        """The latest 1,000 stalls, oldest first."""
        return self._ledger.stalls()

    @property
    def count(self) -> int:
        """How many stalls there were in all."""
        return self._ledger.count

    @property
    def lines(self) -> list[BlockingLine]:
        """The stalls grouped by line, with the greatest total first; at most 256 lines."""
        return self._ledger.lines()

    def report(self, limit: int = 10) -> str:
        """Return the lines that blocked the longest, as text."""
        return self._ledger.report(self.threshold_ms, limit)

    def stop(self) -> None:
        """Stop watching. Called in the loop's thread, it first reports a stall under way."""
        self._subscription.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __str__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        from pyloop.health._stall_table import lines_html

        return lines_html(self.lines, self.count, self.threshold_ms)

    def __repr__(self) -> str:
        return f"<Watch threshold_ms={self.threshold_ms:g} stalls={self.count}>"


def watch(
    threshold_ms: float = 100,
    on_stall: Callable[[Stall], object] | None = None,
    *,
    context_vars: Iterable[ContextVar[Any] | str] = (),
) -> Watch:
    """Start to watch the running loop or, with none, each run in this thread.

    Each time the loop is held for `threshold_ms`, `on_stall(stall)` is called in its thread once
    it is free again. Without `on_stall`, stalls go to the "pyloop" logger, each line at most once
    in ten seconds. A stall carries the values that `context_vars` had during it.
    """
    return Watch(threshold_ms, on_stall, context_vars=context_vars)


def watch_from_environment() -> contextlib.AbstractContextManager[Watch | None]:
    """Start to watch if PYLOOP_WATCH_MS gives a threshold; otherwise do nothing.

    PYLOOP_WATCH_CONTEXT may name context variables, with commas between.
    """
    if not (setting := os.environ.get("PYLOOP_WATCH_MS")):
        return contextlib.nullcontext()
    try:
        to_ns("PYLOOP_WATCH_MS", threshold_ms := float(setting))
    except ValueError as error:
        raise ValueError(f"PYLOOP_WATCH_MS={setting!r} is no threshold: {error}") from None
    names = os.environ.get("PYLOOP_WATCH_CONTEXT", "").replace(",", " ").split()
    return watch(threshold_ms, context_vars=names)
