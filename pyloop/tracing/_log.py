"""Turning the core's raw log into records."""

from types import CodeType
from typing import NamedTuple

from pyloop import _core
from pyloop._phases import PHASES, QUEUES, Queue
from pyloop.tracing._events import Events
from pyloop.tracing._records import Event, Job, Mark, Outcome, Wait

SCHEDULE, ADOPT, CANCEL, RUN, MARK, WAIT, CLOSE, LOOP = range(8)

TIMER_QUEUES = frozenset({Queue.TIMER, Queue.TIMEOUT, Queue.INTERVAL})
_NOT_DUE_AT_ONCE = TIMER_QUEUES | {Queue.IO, Queue.POOL}


class _Entry(NamedTuple):
    kind: int
    time_ms: float
    until_ms: float | None
    real_ms: float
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

    @property
    def ended_ms(self) -> float:
        return self.time_ms if self.until_ms is None else self.until_ms


class Log:
    """The records of a recorder's entries. update() reads those that are new."""

    def __init__(self, recorder: _core.Recorder) -> None:
        self.loops = 0
        self.events = Events()
        self.jobs: list[Job] = []
        self.marks: list[Mark] = []
        self.waits: list[Wait] = []
        self.codes: dict[CodeType, list[int]] = {}  # of every callback, with its events
        self.promised: set[str] = set()  # labels for which mark() itself was scheduled
        self._recorder = recorder
        self._size = 0
        self._waiting: dict[int, int] = {}  # the job of each handle that is in a queue
        self._last_origin = 0  # the handle of the latest event
        self._new_labels: dict[int, list[str]] = {}  # by event

    def update(self) -> None:
        size = len(self._recorder)
        if self.events:  # the latest may have been running
            event = self.events[-1]
            entry = _Entry._make(self._recorder[event.position])
            self.events[-1] = event._replace(ended_ms=entry.ended_ms, real_ms=entry.real_ms)
        while self._size < size:
            self._read(self._size, _Entry._make(self._recorder[self._size]))
            self._size += 1
        while self._new_labels:
            number, labels = self._new_labels.popitem()
            event = self.events[number]
            self.events[number] = event._replace(marks=(*event.marks, *labels))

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
            self.waits.append(Wait(position, loop, entry.iteration, entry.time_ms, entry.ended_ms))
        elif kind == CLOSE:
            for origin, job in list(self._waiting.items()):
                if self.jobs[job].loop == loop:
                    self._leave(origin, position, Outcome.DROPPED)
        elif kind == LOOP:
            self.loops += 1

    def _name(self, entry: _Entry) -> str:
        name = entry.name or "<no callback>"
        if isinstance(entry.detail, CodeType):
            events = self.codes.setdefault(entry.detail, [])
            if entry.kind == RUN:
                events.append(len(self.events))
        elif entry.detail is not None and entry.is_label:
            self.promised.add(entry.detail)
            return f"{name}({entry.detail!r})"
        elif entry.detail is not None:
            return f"{entry.detail}.{name}"
        return short_name(name)

    def _within(self, entry: _Entry, in_event: bool) -> tuple[int | None, str | None, int | None]:
        """The event that made an entry, and the entry's line or else the one behind that event."""
        if not in_event:
            return None, entry.filename, entry.lineno
        event = self.events[-1]
        holder = event if entry.filename is None else entry
        return event.id, holder.filename, holder.lineno

    def _leave(self, origin: int, position: int, outcome: Outcome) -> None:
        if (number := self._waiting.pop(origin, None)) is not None:
            job = self.jobs[number]
            outcome = outcome if job.event is None else Outcome.RAN
            self.jobs[number] = job._replace(left=position, outcome=outcome)

    def _schedule(self, position: int, entry: _Entry) -> None:
        self._leave(entry.origin, position, Outcome.REFRESHED)
        queue = QUEUES[entry.queue]
        is_repeat = entry.origin == self._last_origin and entry.filename is None  # an interval
        cause, filename, lineno = self._within(entry, entry.is_in_callback or is_repeat)
        scheduled_ms = entry.time_ms if entry.kind == SCHEDULE else None
        self._waiting[entry.origin] = len(self.jobs)
        self.jobs.append(
            Job(
                id=len(self.jobs),
                position=position,
                left=None,
                outcome=Outcome.WAITING,
                loop=self.loops - 1,
                queue=queue,
                name=self._name(entry),
                filename=filename,
                lineno=lineno,
                cause=cause,
                event=None,
                scheduled_ms=scheduled_ms,
                due_ms=entry.until_ms if queue in _NOT_DUE_AT_ONCE else scheduled_ms,
            )
        )

    def _run(self, position: int, entry: _Entry) -> None:
        queue, number = QUEUES[entry.queue], len(self.events)
        self._last_origin = entry.origin
        job = self.jobs[self._waiting[entry.origin]] if entry.origin in self._waiting else None
        if job is not None and job.event is None:
            self.jobs[job.id] = job._replace(event=number)
        if queue is not Queue.IO:
            self._leave(entry.origin, position, Outcome.RAN)
        filename, lineno = entry.filename, entry.lineno
        if filename is None and isinstance(entry.detail, CodeType):
            filename, lineno = entry.detail.co_filename, entry.detail.co_firstlineno
        self.events.append(
            Event(
                id=number,
                position=position,
                loop=self.loops - 1,
                iteration=entry.iteration,
                phase=PHASES[entry.phase],
                queue=queue,
                name=self._name(entry),
                task=entry.task,
                marks=(),
                filename=job.filename if job else None,
                lineno=job.lineno if job else None,
                source_filename=filename,
                source_lineno=lineno,
                cause=job.cause if job else None,
                job=job.id if job else None,
                scheduled_ms=job.scheduled_ms if job else None,
                due_ms=job.due_ms if job else None,
                began_ms=entry.time_ms,
                ended_ms=entry.ended_ms,
                real_ms=entry.real_ms,
            )
        )

    def _mark(self, position: int, entry: _Entry) -> None:
        event, filename, lineno = self._within(entry, entry.is_in_callback)
        label = entry.name or ""
        if event is not None:
            self._new_labels.setdefault(event, []).append(label)
        self.marks.append(
            Mark(
                position=position,
                label=label,
                loop=self.loops - 1 if entry.is_on_loop else None,
                iteration=entry.iteration if entry.is_on_loop else None,
                phase=PHASES[entry.phase] if entry.is_on_loop else None,
                event=event,
                filename=filename,
                lineno=lineno,
                time_ms=entry.time_ms,
            )
        )


def short_name(qualified: str) -> str:
    """A qualified name without the functions that enclose it."""
    return qualified.rpartition("<locals>.")[2]
