"""The Trace: starting, stopping and reading."""

import asyncio
import concurrent
import contextlib
import operator
import os
import sys
import threading
from typing import Self

from pyloop import _core
from pyloop._asyncio_bridge import AsyncioLoop
from pyloop._loop import Loop
from pyloop._observers import Subscription
from pyloop.tracing._log import Log
from pyloop.tracing._records import Event, Job, Mark, Wait

DEFAULT_LIMIT = 1_000_000

# How the names of files begin whose lines are never reported as the user's.
_HIDDEN = (
    os.path.dirname(asyncio.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(concurrent.__file__) + os.sep,
    threading.__file__,
    contextlib.__file__,
)


class Trace:
    """What the loop did from trace() until stop() or the end of the `with` block."""

    def __init__(self, *, limit: int = DEFAULT_LIMIT) -> None:
        self.limit = operator.index(limit)
        if self.limit < 1:
            raise ValueError(f"a trace's limit must be at least 1, not {limit}")
        self._recorder = _core.open_recorder(
            min(self.limit, sys.maxsize), _HIDDEN, AsyncioLoop._run_once.__code__
        )
        self._final_log: Log | None = None
        self._subscription: Subscription | None = Subscription(self)

    def _attach(self, loop: Loop) -> None:
        self._recorder.attach(loop)

    def _detach(self, loop: Loop) -> None:
        """Stay on the loop, to see what is scheduled, cancelled and dropped between its runs."""

    def stop(self) -> None:
        """Stop recording, for good. Any thread may call it."""
        self._recorder.close()
        subscription, self._subscription = self._subscription, None
        if subscription is not None:
            subscription.cancel()

    def __enter__(self) -> Self:
        if self._subscription is None:
            raise RuntimeError("this trace has ended; pyloop.trace() starts another")
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    @property
    def _log(self) -> Log:
        if self._subscription is not None:
            return Log(self._recorder)
        if self._final_log is None:
            self._final_log = Log(self._recorder)
        return self._final_log

    @property
    def dropped(self) -> int:
        """How many entries came after the limit was reached, and are missing."""
        return self._recorder.dropped

    @property
    def marks(self) -> list[str]:
        """The labels given to mark(), in order."""
        return self._recorder.labels()

    @property
    def events(self) -> list[Event]:
        """The callbacks that ran, in order."""
        return self._log.events

    @property
    def jobs(self) -> list[Job]:
        """The callbacks that were scheduled, in order, whether or not they ran."""
        return self._log.jobs

    @property
    def waits(self) -> list[Wait]:
        """The waits in the poll phase, in order."""
        return self._log.waits

    @property
    def timeline(self) -> list[Event | Job | Mark | Wait]:
        """Every record, in the order of their positions."""
        log = self._log
        return sorted(
            [*log.events, *log.jobs, *log.marks, *log.waits], key=operator.attrgetter("position")
        )


def trace(*, limit: int = DEFAULT_LIMIT) -> Trace:
    """Start to record the running pyloop or, with none, each one that this thread runs.

    The trace keeps its first `limit` entries, of 64 bytes each: one for each scheduling,
    cancellation, run, mark and wait.
    """
    return Trace(limit=limit)
