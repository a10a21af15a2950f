"""A trace as a story: one step for each thing that happened."""

import enum
import itertools
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from pyloop._asyncio.names import PLAIN_NAMES
from pyloop._directories import ASYNCIO, PYLOOP
from pyloop._display.markup import AMBER, BLUE, GREEN, GREY, ORANGE, PINK, PURPLE, TEAL
from pyloop._phases import Phase, Queue
from pyloop._words import count
from pyloop.tracing._records import Event, Job, Mark, Outcome, Wait

STALL_MS = 50
SHORT_STORY = 200

# One lane for the main script and one for each of the six phases.
LANES = {
    "main": GREY,
    "timers": AMBER,
    "pending": ORANGE,
    "idle, prepare": GREY,
    "poll": BLUE,
    "check": GREEN,
    "close": TEAL,
}
LANE_OF = {phase: number for number, name in enumerate(LANES) for phase in Phase if phase in name}
# These run after any callback, so they keep their own colour in every lane.
BETWEEN = {Queue.TICK: PURPLE, Queue.MICROTASK: PINK}


class Kind(enum.IntEnum):
    RUN = 0
    SCHEDULE = 1
    CANCEL = 2
    MARK = 3
    WAIT = 4
    END = 5


class Turn(NamedTuple):
    """Where the loop is."""

    loop: int | None = None
    iteration: int | None = None
    phase: Phase | None = None


class Step(NamedTuple):
    position: int
    kind: Kind
    time_ms: float
    length_ms: float = 0
    turn: Turn = Turn()
    text: str = ""  # a callback's name or a mark's label
    place: tuple[str | None, int | None] = (None, None)
    event: Event | None = None  # the callback that is running
    queue: Queue | None = None
    job: int | None = None

    @property
    def lane(self) -> int | None:
        return None if self.turn.phase is None else LANE_OF[self.turn.phase]


class Stall(NamedTuple):
    """One phase of one iteration that took STALL_MS or more."""

    first: Event
    last: Event
    longest: Event

    @property
    def length_ms(self) -> float:
        return self.last.ended_ms - self.first.began_ms

    @property
    def culprit(self) -> str:
        if self.longest.duration_ms > self.length_ms / 2:
            return self.longest.name
        return count(self.last.id - self.first.id + 1, "callback")


class Story:
    def __init__(self, timeline: list[Event | Job | Mark | Wait]) -> None:
        records = [record for record in timeline if not _is_loops_own(record)]
        self.events = [record for record in records if isinstance(record, Event)]
        self.jobs = [record for record in records if isinstance(record, Job)]
        self.steps = _join_waits(self._tell(records))
        self.stalls = list(self._stalls())
        self.span_ms = self.steps[-1].time_ms
        # On a time axis, a short script is a few slivers between its waits.
        self.is_by_time = bool(self.span_ms) and (
            bool(self.stalls) or len(self.steps) > SHORT_STORY
        )

    def _tell(self, records: list[Event | Job | Mark | Wait]) -> Iterator[Step]:
        cancelled = {job.left: job for job in self.jobs if job.outcome is Outcome.CANCELLED}
        by_position = {record.position: record for record in records}
        positions = sorted([*by_position, *(left for left in cancelled if left is not None)])
        step, end_ms = Step(-1, Kind.END, 0), 0.0
        for position in positions:
            if position in by_position:
                step = self._step(by_position[position], step.time_ms)
            else:
                job = cancelled[position]
                step = _about(job, Kind.CANCEL, position, step.time_ms, step.event)
            end_ms = max(end_ms, step.time_ms + step.length_ms)
            yield step
        last = max([step.position, *(job.left or 0 for job in self.jobs)])
        yield Step(last + 1, Kind.END, end_ms)

    def _step(self, record: Event | Job | Mark | Wait, now_ms: float) -> Step:
        match record:
            case Job(position=position, scheduled_ms=time_ms, cause=cause):
                time_ms = now_ms if time_ms is None else time_ms
                return _about(record, Kind.SCHEDULE, position, time_ms, self._event(cause))
            case Mark(position=position, time_ms=time_ms, label=label):
                place = record.filename, record.lineno
                turn = Turn(record.loop, record.iteration, record.phase)
                event = self._event(record.event)
                return Step(position, Kind.MARK, time_ms, 0, turn, label, place, event)
            case Wait(position=position, began_ms=time_ms, duration_ms=length_ms):
                turn = Turn(record.loop, record.iteration, Phase.POLL)
                return Step(position, Kind.WAIT, time_ms, length_ms, turn)
            case Event(position=position, began_ms=time_ms, duration_ms=length_ms):
                what = name_of(record), line_of(record), record, record.queue, record.job
                return Step(position, Kind.RUN, time_ms, length_ms, _turn_of(record), *what)

    def _event(self, number: int | None) -> Event | None:
        return None if number is None else self.events[number]

    def _stalls(self) -> Iterator[Stall]:
        for _, group in itertools.groupby(self.events, _turn_of):
            events = list(group)
            if events[-1].ended_ms - events[0].began_ms >= STALL_MS:
                yield Stall(events[0], events[-1], max(events, key=attrgetter("duration_ms")))


def _is_loops_own(record: object) -> bool:
    """Whether this is a watcher that only wakes the loop, as the thread pool's does."""
    return isinstance(record, Job) and record.queue is Queue.IO and record.name == "<no callback>"


def _join_waits(steps: Iterator[Step]) -> list[Step]:
    """Make one wait of those that only a monitor's sample interrupted."""
    joined = [next(steps)]
    for step in steps:
        last = joined[-1]
        if step.kind is last.kind is Kind.WAIT and step.turn.loop == last.turn.loop:
            joined[-1] = last._replace(length_ms=step.time_ms + step.length_ms - last.time_ms)
        else:
            joined.append(step)
    return joined


def _about(job: Job, kind: Kind, position: int, time_ms: float, event: Event | None) -> Step:
    turn = _turn_of(event) if event else Turn(job.loop)
    place = job.filename, job.lineno
    return Step(position, kind, time_ms, 0, turn, name_of(job), place, event, job.queue, job.id)


def _turn_of(event: Event) -> Turn:
    return Turn(event.loop, event.iteration, event.phase)


def name_of(record: Event | Job) -> str:
    return PLAIN_NAMES.get(record.name, record.name)


def line_of(event: Event) -> tuple[str | None, int | None]:
    """Where a callback starts or, if that is not the user's code, the line that scheduled it."""
    if event.source_filename is None or event.source_filename.startswith((ASYNCIO, PYLOOP)):
        return event.filename, event.lineno
    return event.source_filename, event.source_lineno
