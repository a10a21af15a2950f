"""Jobs and I/O that an explored run holds back until the moment chosen for them."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pyloop.testing._durations import Stopwatch
from pyloop.testing._timeline import Moment, Timeline

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Workers:
    """Threads that take jobs first in, first out."""

    identity: Hashable
    count: float


class Completions(Generic[T]):
    def __init__(self, timeline: Timeline, max_lag: int, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._timeline = timeline
        self._max_lag = max_lag
        self.waiting: dict[T, Moment] = {}
        # When each busy worker ends the last job that it has been given.
        self._busy: defaultdict[Workers, list[Moment]] = defaultdict(list)

    def add_job(self, job: T, now: Moment, *limits: Workers) -> None:
        """Choose when a job ends. It starts once each of `limits` has a worker free."""
        start = now
        least, most = self._stopwatch.start(job, any(map(self.are_busy, limits)))
        for workers in limits:
            if self.are_busy(workers):
                free = self._timeline.first(self._busy[workers])
                self._busy[workers].remove(free)
                start = start if self._timeline.is_by(free, start) else free
        end = self.waiting[job] = self._timeline.add(
            [start.plus(least + 1)], start.plus(most + self._max_lag + 1)
        )
        for workers in limits:
            self._busy[workers].append(end)

    def are_busy(self, workers: Workers) -> bool:
        return len(self._busy[workers]) >= workers.count

    def add_arrivals(self, arrivals: list[T], now: Moment) -> None:
        """Choose when each of these, which poll has just found ready, is to be ready."""
        # The room before now lets them come in this poll in any order.
        for arrival in arrivals:
            self.waiting[arrival] = self._timeline.add(
                [now.plus(-len(arrivals))], now.plus(self._max_lag)
            )

    def take_due(self, now: Moment) -> list[T]:
        due = self._timeline.due([(end, item) for item, end in self.waiting.items()], now)
        ended = {self.waiting.pop(item) for item in due}
        if ended:
            for busy in self._busy.values():
                busy[:] = [end for end in busy if end not in ended]
        return due
