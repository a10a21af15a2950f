"""The loop of an explored run, which tells its clock of asyncio's timers and executor jobs."""

import asyncio
import concurrent.futures
from collections.abc import Callable
from contextvars import Context
from typing import Any

from pyloop._asyncio.jobs import default_executor
from pyloop._loop import Loop
from pyloop._virtual.loop import VirtualLoop
from pyloop.testing._explored_clock import ExploringClock
from pyloop.testing._reading import is_finite_time, moment_of
from pyloop.testing._timeline import TICKS_PER_S


class ExploredLoop(VirtualLoop):
    """Its first run is the explored one. Later ones only clean up."""

    _clock: ExploringClock

    def __init__(
        self,
        clock: Callable[[Loop], ExploringClock],
        on_end: Callable[[], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        super().__init__(clock)
        self._on_end: Callable[[], None] | None = on_end
        self._on_error = on_error

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        """An error that asyncio would only log fails the run, as it does a script's."""
        error = context.get("exception")
        if isinstance(error, BaseException) and not self._script and not self.is_closed():
            self._on_error(error)
        else:
            super().default_exception_handler(context)

    def run_forever(self) -> None:
        on_end, self._on_end = self._on_end, None
        try:
            super().run_forever()
        finally:
            if on_end is not None:
                on_end()
                self._clock.let_go()

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        if not is_finite_time(delay):
            return super().call_later(delay, callback, *args, context=context)
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        if not (self._clock.is_exploring and is_finite_time(when)):
            return super().call_at(when, callback, *args, context=context)
        timeline = self._clock.timeline
        moment = moment_of(when, timeline)
        when = timeline.time_of(moment) / TICKS_PER_S
        timer = super().call_at(when, callback, *args, context=context)
        self._clock.note_timer(timer, moment)
        return timer

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        if not self._clock.is_exploring:
            return super().run_in_executor(executor, func, *args)
        if executor is None:
            if default_executor(self) is None:
                self.set_default_executor(concurrent.futures.ThreadPoolExecutor())
            executor = default_executor(self)
        future = self.create_future()
        self._clock.add_executor_job(executor, (executor.submit(func, *args), future))
        return future
