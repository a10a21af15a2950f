"""The event loop."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from pyloop import _core, _observers
from pyloop._asyncio import NativeLoop
from pyloop._asyncio.bridge import describe
from pyloop._asyncio.runs import ctrl_c_is_waiting

logger = logging.getLogger("pyloop")


class Loop(NativeLoop):
    """An asyncio event loop that turns through Node's phases.

    It belongs to the thread that runs it; other threads use call_soon_threadsafe().
    """

    def __init__(self) -> None:
        super().__init__()
        # Set by run_script(), to turn the loop in place of "until stop()".
        self._script: Callable[[], None] | None = None
        self._before_exit: list[Callable[[], None]] = []
        # Called by close(), for what must let go of descriptors that nobody referenced.
        self._on_close: dict[object, Callable[[], None]] = {}
        self._unfinished_task: asyncio.Task[Any] | None = None

    def close(self) -> None:
        while not self.is_running() and self._on_close:
            self._on_close.popitem()[1]()
        super().close()

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        """Log the error or, under run_script(), end the run with it."""
        error = context.get("exception")
        if not (self._script and isinstance(error, BaseException) and self._abort(error)):
            super().default_exception_handler(context)

    def _drive(self) -> None:
        with ExitStack() as stack:
            for subscription in _observers.waiting():
                subscription.attach(self)
                stack.callback(subscription.detach)
            if self._script is None:
                self._turn(False)
            else:
                self._script()

    # Called by the core.

    def _holds_work(self) -> bool:
        """Whether anything that the core does not count keeps a script alive."""
        if self._holds:
            return True
        if self._unfinished_task is None or self._unfinished_task.done():
            self._unfinished_task = next(iter(asyncio.all_tasks(self)), None)
        return self._unfinished_task is not None

    def _check_interrupt(self) -> None:
        """Act on Ctrl-C, ten times a second, while ticks or microtasks hold the loop."""
        if ctrl_c_is_waiting():
            raise KeyboardInterrupt

    def _report_starvation(self, handle: _core.Handle, seconds: float) -> None:
        """Warn, once for each drain, that ticks or microtasks have held the loop for so long."""
        from pyloop._phases import QUEUES  # making its enums would slow every import

        logger.warning(
            "%ss have held the loop for %.1f s, so no timer or I/O can run; the latest is %s. "
            "set_immediate() lets the loop turn.",
            QUEUES[handle._queue].capitalize(),
            seconds,
            describe(handle._callback),
        )


def new_event_loop() -> Loop:
    """Return a new pyloop event loop."""
    return Loop()
