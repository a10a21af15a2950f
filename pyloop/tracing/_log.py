"""Turning the core's raw log into records."""

from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

from pyloop import _core
from pyloop._phases import PHASES, QUEUES, Queue
from pyloop.tracing._records import Event, Job, Mark, Outcome, Wait

SCHEDULE, ADOPT, CANCEL, RUN, MARK, WAIT, CLOSE, LOOP = range(8)

TIMER_QUEUES = frozenset({Queue.TIMER, Queue.TIMEOUT, Queue.INTERVAL})
_NOT_DUE_AT_ONCE = TIMER_QUEUES | {Queue.IO, Queue.POOL}

_Line = tuple[str | None, int | None]
_NO_LINE: _Line = (None, None)


class _Entry(NamedTuple):
    kind: int
    time_ms: float
    until_ms: float | None
    origin: int
    iteration: int
    phase: int
    queue: int
    is_on_loop: bool
    is_in_callback: bool
    is_label: bool
    name: str | None
    detail: CodeType | str | None
    task: str | None
    filename: str | None
    lineno: int | None


@dataclass(slots=True)
class _Stay:
    """A job whose end is not yet known."""

    id: int
    position: int
    loop: int
    queue: Queue
    name: str
    line: _Line
    cause: int | None
    scheduled_ms: float | None
    due_ms: float | None
    left: int | None = None
    outcome: Outcome = Outcome.WAITING
    event: int | None = None

    def job(self) -> Job:
        return Job(
            *(self.id, self.position, self.left, self.outcome, self.loop, self.queue, self.name),
            *self.line,
            *(self.cause, self.event, self.scheduled_ms, self.due_ms),
        )


class Log:
    """The records of everything that a recorder holds at this moment."""

    def __init__(self, recorder: _core.Recorder) -> None:
        self.size = len(recorder)
        self.loops = 0
        self.events: list[Event] = []
        self.marks: list[Mark] = []
        self.waits: list[Wait] = []
        self.codes: set[CodeType] = set()  # of every callback
        self.promised: set[str] = set()  # labels for which mark() itself was scheduled
        self._stays: list[_Stay] = []
        self._waiting: dict[int, _Stay] = {}  # by handle
        self._last_run: tuple[int, _Stay | None] = (0, None)

        for position in range(self.size):
            self._read(position, _Entry._make(recorder[position]))
        self.jobs = [stay.job() for stay in self._stays]
        self._stays, self._waiting = [], {}
        labels: dict[int, list[str]] = {}
        for mark in self.marks:
            if mark.event is not None:
                labels.setdefault(mark.event, []).append(mark.label)
        for event, made in labels.items():
            self.events[event] = self.events[event]._replace(marks=tuple(made))

    def _read(self, position: int, entry: _Entry) -> None:
        kind, loop = entry.kind, self.loops - 1
        if kind == RUN:
            self._run(position, entry)
        elif kind == SCHEDULE or (kind == ADOPT and entry.origin not in self._waiting):
            self._schedule(position, entry)
        elif kind == CANCEL:
            self._leave(entry.origin, position, Outcome.CANCELLED)
        elif kind == MARK:
            self._mark(position, entry)
        elif kind == WAIT:
            ended_ms = entry.until_ms or entry.time_ms
            self.waits.append(Wait(position, loop, entry.iteration, entry.time_ms, ended_ms))
        elif kind == CLOSE:
            for origin in [origin for origin, stay in self._waiting.items() if stay.loop == loop]:
                self._leave(origin, position, Outcome.DROPPED)
        elif kind == LOOP:
            self.loops += 1

    def _name(self, entry: _Entry) -> str:
        name = entry.name or "<unknown>"
        if isinstance(entry.detail, CodeType):
            self.codes.add(entry.detail)
        elif entry.detail is not None and entry.is_label:
            self.promised.add(entry.detail)
            return f"{name}({entry.detail!r})"
        elif entry.detail is not None:
            return f"{entry.detail}.{name}"
        return name.rpartition("<locals>.")[2]

    def _within(self, entry: _Entry) -> tuple[int | None, _Line]:
        """The event that made an entry, and the entry's line or else the one behind that event."""
        line = (entry.filename, entry.lineno)
        if not entry.is_in_callback:
            return None, line
        event = self.events[-1]
        return event.id, (event.filename, event.lineno) if entry.filename is None else line

    def _leave(self, origin: int, position: int, outcome: Outcome) -> None:
        if (stay := self._waiting.pop(origin, None)) is not None:
            stay.left = position
            stay.outcome = outcome if stay.event is None else Outcome.RAN

    def _schedule(self, position: int, entry: _Entry) -> None:
        self._leave(entry.origin, position, Outcome.REFRESHED)
        queue = QUEUES[entry.queue]
        cause, line = self._within(entry)
        origin, previous = self._last_run
        if line == _NO_LINE and origin == entry.origin and previous is not None:
            cause, line = previous.event, previous.line  # an interval, set again after its run
        scheduled_ms = entry.time_ms if entry.kind == SCHEDULE else None
        stay = self._waiting[entry.origin] = _Stay(
            *(len(self._stays), position, self.loops - 1, queue, self._name(entry), line, cause),
            scheduled_ms,
            entry.until_ms if queue in _NOT_DUE_AT_ONCE else scheduled_ms,
        )
        self._stays.append(stay)

    def _run(self, position: int, entry: _Entry) -> None:
        queue, number = QUEUES[entry.queue], len(self.events)
        stay = self._waiting.get(entry.origin)
        self._last_run = (entry.origin, stay)
        if stay is not None and stay.event is None:
            stay.event = number
        if queue is not Queue.IO:
            self._leave(entry.origin, position, Outcome.RAN)
        source: _Line = (entry.filename, entry.lineno)
        if entry.filename is None and isinstance(entry.detail, CodeType):
            source = (entry.detail.co_filename, entry.detail.co_firstlineno)
        self.events.append(
            Event(
                *(number, position, self.loops - 1, entry.iteration, PHASES[entry.phase], queue),
                *(self._name(entry), entry.task, ()),
                *(stay.line if stay else _NO_LINE),
                *source,
                *((stay.cause, stay.id) if stay else (None, None)),
                *((stay.scheduled_ms, stay.due_ms) if stay else (None, None)),
                entry.time_ms,
                entry.time_ms if entry.until_ms is None else entry.until_ms,
            )
        )

    def _mark(self, position: int, entry: _Entry) -> None:
        event, line = self._within(entry)
        turn = (self.loops - 1, entry.iteration, PHASES[entry.phase])
        self.marks.append(
            Mark(
                position,
                entry.name or "",
                *(turn if entry.is_on_loop else (None, None, None)),
                event,
                *line,
                entry.time_ms,
            )
        )
