"""Posting the core's watchdog on loops, each with a thread that samples its stack."""

import asyncio
import atexit
import contextlib
import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

from pyloop import _core
from pyloop._loop import Loop, logger
from pyloop._periods import to_ns
from pyloop.health import _frames
from pyloop.health._diagnosis import Stretch, Variables, chosen_values, diagnose, read_sample
from pyloop.health._stall import Stall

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
