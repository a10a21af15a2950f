"""The Trace: starting, stopping and reading."""

import concurrent
import contextlib
import math
import operator
import os
import sys
import threading
import weakref
from pathlib import Path
from typing import Self, Unpack

from pyloop import _core
from pyloop._asyncio.bridge import RUN_CODE
from pyloop._directories import ASYNCIO, PYLOOP
from pyloop._loop import Loop
from pyloop._observers import Subscription
from pyloop._phases import Queue
from pyloop.tracing._assertions import Assertions
from pyloop.tracing._contents import Contents, Track, incomplete
from pyloop.tracing._events import Events, Filters
from pyloop.tracing._log import TIMER_QUEUES, Log
from pyloop.tracing._records import Event, Job, Mark, Wait
from pyloop.tracing._saving import writer_for

DEFAULT_LIMIT = 1_000_000

# How the names of files begin whose lines are never reported as the user's.
_HIDDEN = (
    ASYNCIO,
    PYLOOP,
    os.path.dirname(concurrent.__file__) + os.sep,
    threading.__file__,
    contextlib.__file__,
)


class Trace(Assertions):
    """What the loop did from trace() until stop() or the end of the `with` block."""

    def __init__(self, *, limit: int = DEFAULT_LIMIT) -> None:
        self.limit = operator.index(limit)
        if self.limit < 1:
            raise ValueError(f"a trace's limit must be at least 1, not {limit}")
        self._recorder = _core.open_recorder(min(self.limit, sys.maxsize), _HIDDEN, RUN_CODE)
        # The core holds on to an open recorder.
        weakref.finalize(self, self._recorder.close).atexit = False  # type: ignore[misc]
        self._records = Log(self._recorder)
        self._reading = threading.RLock()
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
        with self._reading:
            self._records.update()
        return self._records

    @property
    def dropped(self) -> int:
        """How many entries came after the limit was reached, and are missing."""
        return self._recorder.dropped

    @property
    def marks(self) -> list[str]:
        """The labels given to mark(), in order."""
        return self._recorder.labels()

    @property
    def events(self) -> Events:
        """The callbacks that ran, in order."""
        return Events(self._log.events) if self._subscription else self._log.events

    @property
    def jobs(self) -> list[Job]:
        """The callbacks that were scheduled, in order, whether or not they ran."""
        return list(self._log.jobs) if self._subscription else self._log.jobs

    @property
    def waits(self) -> list[Wait]:
        """The waits in the poll phase, in order."""
        return list(self._log.waits) if self._subscription else self._log.waits

    @property
    def timeline(self) -> list[Event | Job | Mark | Wait]:
        """Every record, in the order of their positions."""
        log = self._log
        return sorted(
            [*log.events, *log.jobs, *log.marks, *log.waits], key=operator.attrgetter("position")
        )

    def queues_at(self, position: int) -> dict[Queue, list[Job]]:
        """What each queue held just after the record at `position`; timers by when they are due."""
        queues: dict[Queue, list[Job]] = {queue: [] for queue in Queue if queue is not Queue.MAIN}
        for job in self._log.jobs:
            if job.position <= position and (job.left is None or position < job.left):
                queues[job.queue].append(job)
        for queue in TIMER_QUEUES:
            queues[queue].sort(key=lambda job: math.inf if job.due_ms is None else job.due_ms)
        return queues

    def filter(self, **filters: Unpack[Filters]) -> Events:
        """The events that meet every condition; see Events.filter()."""
        return self._log.events.filter(**filters)

    def rows(self) -> list[dict[str, object]]:
        """One dict of plain values for each event, as pandas.DataFrame takes them."""
        return self._log.events.rows()

    def table(self) -> str:
        """Every event as a line of text."""
        return self._noting_drops(self._log.events.table())

    def __str__(self) -> str:
        return self._noting_drops(str(self._log.events))

    def _noting_drops(self, text: str) -> str:
        return f"{text}\n{incomplete(self.dropped, self.limit)}" if self.dropped else text

    def __repr__(self) -> str:
        log = self._log
        dropped = f", {self.dropped} entries dropped" if self.dropped else ""
        return f"<Trace of {len(log.events)} events and {len(log.marks)} marks{dropped}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .json file in Chrome's trace format, or an .html page to step through."""
        file = Path(path)
        writer_for(file)(file, [Track("pyloop", 0.0, self._contents())])

    def _repr_html_(self) -> str:
        from pyloop.tracing._stepper.page import stepper_html

        return stepper_html(self._contents())

    def _contents(self) -> Contents:
        return Contents(self.timeline, self.dropped, self.limit)


def trace(*, limit: int = DEFAULT_LIMIT) -> Trace:
    """Start to record the running pyloop or, with none, each one that this thread runs.

    The trace keeps its first `limit` entries, of 72 bytes each: one for each scheduling,
    cancellation, run, mark and wait.
    """
    return Trace(limit=limit)
