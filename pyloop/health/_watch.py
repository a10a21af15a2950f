"""Naming the line that blocked the loop."""

import asyncio
import atexit
import contextlib
import gc
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, Self

from pyloop import _core
from pyloop._loop import Loop, logger
from pyloop._periods import to_ns
from pyloop.health import _frames
from pyloop.health._diagnosis import Stretch, Variables, chosen_values, diagnose, read_sample
from pyloop.health._ledger import Ledger
from pyloop.health._stall import BlockingLine, Stall
from pyloop.health._subscribing import subscribe

# A sampler ends at once unless a logging handler holds it up, and it is safe to leave behind.
JOIN_SECONDS = 1.0


class _Post:
    """A watchdog on one loop, with its thread."""

    def __init__(self, loop: Loop, threshold_ns: int, lookout: "Lookout") -> None:
        self._loop, self._lookout = loop, lookout
        self._watchdog = _core.Watchdog(loop, threshold_ns, self)
        self.start_sampler()
        self._watchdog.start()

    def start_sampler(self) -> None:
        self._sampler = threading.Thread(target=self._sample, name="pyloop-watchdog", daemon=True)
        self._sampler.start()
        if self._watchdog.on_collection not in gc.callbacks:
            gc.callbacks.append(self._watchdog.on_collection)
            _posts.add(self)

    def _sample(self) -> None:
        self._watchdog.sample(asyncio.current_task)
        self._unregister()

    def _unregister(self) -> None:
        _posts.discard(self)
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(self._watchdog.on_collection)

    def stop(self) -> None:
        self._watchdog.stop()
        if self._sampler is not threading.current_thread() and not sys.is_finalizing():
            self._sampler.join(JOIN_SECONDS)
        self._unregister()

    def on_stall(self, stretch: tuple[Any, ...]) -> None:
        stall = diagnose(Stretch(*stretch), self._lookout.variables)
        try:
            self._lookout.on_stall(stall)
        except Exception as error:
            self._loop.call_exception_handler(
                {"message": "Exception in on_stall", "exception": error, "stall": stall}
            )

    def on_stuck(self, lasted_ns: int, raw: list[Any]) -> None:
        sample = read_sample(raw)
        values = chosen_values(sample.context, self._lookout.variables)
        logger.error(
            "Event loop stuck for %.1f s and counting%s%s\n%s",
            lasted_ns / 1e9,
            f", in task {sample.task.get_name()!r}" if sample.task else "",
            "".join(f", {name}={value!r}" for name, value in values.items()),
            "".join(_frames.summarize(sample.frames).format()).rstrip(),
        )


_posts: set[_Post] = set()


@atexit.register
def _stop_all() -> None:
    """End the threads while they can still take the GIL; a slow exit is no stall."""
    for post in list(_posts):
        post.stop()


class Lookout:
    """An observer that posts a watchdog on each loop that it is attached to."""

    def __init__(
        self, threshold_ms: float, on_stall: Callable[[Stall], object], variables: Variables = ()
    ) -> None:
        self._threshold_ns = to_ns("threshold_ms", threshold_ms)
        self._posts: dict[Loop, _Post] = {}
        self.on_stall, self.variables = on_stall, variables

    def _attach(self, loop: Loop) -> None:
        self._posts[loop] = _Post(loop, self._threshold_ns, self)

    def _detach(self, loop: Loop) -> None:
        self._posts.pop(loop).stop()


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
        self._subscription = subscribe(lookout, stacklevel=3)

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
        from pyloop.notebook import stalls_html

        return stalls_html(self)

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
