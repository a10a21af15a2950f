"""The records of a trace.

Times are milliseconds on the loop's clock, from when the trace first met a loop. A `position`
orders the records of one trace, whatever their kind. `loop` counts the trace's loops from 0.
"""

import enum
from typing import NamedTuple

from pyloop._phases import Phase, Queue


class Event(NamedTuple):
    """One run of one callback."""

    id: int  # its index in Trace.events
    position: int
    loop: int
    iteration: int
    phase: Phase
    queue: Queue
    name: str  # for a step of a task, its coroutine's
    task: str | None
    marks: tuple[str, ...]
    filename: str | None  # with lineno, the line that scheduled it
    lineno: int | None
    source_filename: str | None  # with source_lineno, where it is defined or its task resumes
    source_lineno: int | None
    cause: int | None  # the id of the event that scheduled it
    job: int | None  # its index in Trace.jobs
    scheduled_ms: float | None
    due_ms: float | None  # None if it waited for I/O or a pool
    began_ms: float
    ended_ms: float  # the present, if it is still running
    real_ms: float  # how long it took on the real clock, which virtual time does not show

    @property
    def duration_ms(self) -> float:
        return self.ended_ms - self.began_ms

    @property
    def lag_ms(self) -> float | None:
        """How long after it was due it began."""
        return None if self.due_ms is None else self.began_ms - self.due_ms


class Outcome(enum.StrEnum):
    """Why a job left its queue."""

    RAN = "ran"
    CANCELLED = "cancelled"
    REFRESHED = "refreshed"  # a later job took its place
    DROPPED = "dropped"  # its loop was closed
    WAITING = "waiting"  # it has not left


class Job(NamedTuple):
    """One stay of a callback in a queue. A watcher of I/O stays while it runs again and again."""

    id: int  # its index in Trace.jobs
    position: int
    left: int | None  # the position at which it left the queue
    outcome: Outcome
    loop: int
    queue: Queue
    name: str
    filename: str | None
    lineno: int | None
    cause: int | None
    event: int | None  # the id of its first run
    scheduled_ms: float | None  # None if that was before the trace began
    due_ms: float | None


class Mark(NamedTuple):
    """One call of mark(). In another thread or between runs it has no iteration or phase."""

    position: int
    label: str
    loop: int | None
    iteration: int | None
    phase: Phase | None
    event: int | None  # the id of the event that made it
    filename: str | None
    lineno: int | None
    time_ms: float


class Wait(NamedTuple):
    """A wait in the poll phase, or a jump of virtual time."""

    position: int
    loop: int
    iteration: int
    began_ms: float
    ended_ms: float

    @property
    def duration_ms(self) -> float:
        return self.ended_ms - self.began_ms
