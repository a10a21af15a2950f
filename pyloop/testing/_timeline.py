"""The times of one explored run, what constrains them, and how to reach a neighbouring run.

A run gives a concrete time to each of its points, so it is always a possible one. Whatever it asks
about those times is recorded, as are their bounds, in the form `t[a] >= t[b] + gap`. Solving the
constraints up to one question, with its answer reversed, gives times for a run that takes the
other branch. When no reversal is left that has a solution, every path has been run.
"""

import heapq
from collections.abc import Callable, Sequence
from functools import cached_property, cmp_to_key
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# Times count ticks. A tick is longer than the 1 ns by which asyncio may run a timer early.
TICK_NS = 10
TICKS_PER_S = 1_000_000_000 // TICK_NS
MAX_POINTS = 1_000_000


class Moment(NamedTuple):
    """A fixed number of ticks after a point. Point 0 is the start of the run."""

    point: int
    offset: int = 0

    def plus(self, ticks: int) -> "Moment":
        return Moment(self.point, self.offset + ticks)


Constraint = tuple[int, int, int]  # a, b, gap
# Given a new point's number and bounds, returns its time.
Chooser = Callable[[int, int, int], int]


class Timeline:
    def __init__(self, choose: Chooser) -> None:
        self._choose = choose
        self.times = [0]
        self.lags: dict[int, int] = {}  # by point, for those later than they had to be
        self.constraints: list[Constraint] = []
        # For each question: the index of its answer among the constraints, and the points so far.
        self.questions: list[tuple[int, int]] = []
        self.gaps: set[str] = set()  # what this run did that the model does not cover
        self.is_open = True
        self._answers: set[Constraint] = set()
        # Bounds that hold whatever was chosen.
        self._earliest = [0]
        self._latest = [0]

    def time_of(self, moment: Moment) -> int:
        return self.times[moment.point] + moment.offset

    def add(self, after: Sequence[Moment], by: Moment) -> Moment:
        """Make a point that is no earlier than any of `after` and no later than `by`."""
        point = len(self.times)
        if point > MAX_POINTS:
            raise RuntimeError(
                f"explore() gave up on a run of more than {MAX_POINTS:,} steps; does it ever end?"
            )
        low, high = max(map(self.time_of, after)), self.time_of(by)
        time = max(low, min(self._choose(point, low, high), high))
        self.times.append(time)
        if time > low:
            self.lags[point] = time - low
        self._earliest.append(max(map(self._soonest, after)))
        self._latest.append(self._latest[by.point] + by.offset)
        self.constraints += [(point, *moment) for moment in after]
        self.constraints.append((by.point, point, -by.offset))
        return Moment(point)

    def _soonest(self, moment: Moment) -> int:
        return self._earliest[moment.point] + moment.offset

    def is_by(self, moment: Moment, limit: Moment) -> bool:
        """Whether `moment` is no later than `limit`. The search also tries the other answer."""
        a, b, gap = limit.point, moment.point, moment.offset - limit.offset
        holds = self.times[a] >= self.times[b] + gap
        if not holds:
            a, b, gap = b, a, 1 - gap
        is_certain = a == b or self._earliest[a] >= self._latest[b] + gap
        if self.is_open and not is_certain and (a, b, gap) not in self._answers:
            self._answers.add((a, b, gap))
            self.questions.append((len(self.constraints), len(self.times)))
            self.constraints.append((a, b, gap))
        return holds

    def due(self, waiting: Sequence[tuple[Moment, T]], now: Moment) -> list[T]:
        """The items whose moment has come, by time and then as given."""

        def compare(a: tuple[Moment, T], b: tuple[Moment, T]) -> int:
            return 0 if self.is_by(b[0], a[0]) else -1  # sorting asks only whether a < b

        found = [each for each in waiting if self.is_by(each[0], now)]
        return [item for _, item in sorted(found, key=cmp_to_key(compare))]

    def first(self, moments: Sequence[Moment]) -> Moment:
        """The earliest moment. Starting from a likely one avoids comparing the rest in pairs."""
        first, *others = sorted(moments, key=self._soonest)
        for other in others:
            if not self.is_by(first, other):
                first = other
        return first

    def reversed_path(self, question: int) -> list[Constraint]:
        """How the constraints begin in a run that answers this question the other way."""
        index = self.questions[question][0]
        a, b, gap = self.constraints[index]
        return [*self.constraints[:index], (b, a, 1 - gap)]

    @cached_property
    def _followers(self) -> list[list[int]]:
        """For each point, the constraints that push another point when it moves later."""
        followers: list[list[int]] = [[] for _ in self.times]
        for index, (_, b, _) in enumerate(self.constraints):
            followers[b].append(index)
        return followers

    def reverse(self, question: int) -> list[int] | None:
        """Times that lead to a question of this finished run and reverse its answer, if any do.

        Delays the point that was early enough, and then whatever that pushes, largest delay first.
        There is no solution if the push comes round to the point that it has to overtake.
        """
        end, count = self.questions[question]
        fixed, moved, gap = self.constraints[end]
        times, delays = self.times, dict[int, int]()
        pushes = [(times[moved] + gap - 1 - times[fixed], moved)]  # delays are negated here
        while pushes:
            push, point = heapq.heappop(pushes)
            if point in delays:
                continue
            delays[point] = -push
            for index in self._followers[point]:
                if index >= end:
                    break
                follower, _, gap = self.constraints[index]
                left = push + times[follower] - times[point] - gap
                if left < 0 and follower == fixed:
                    return None
                if left < 0 and follower not in delays:
                    heapq.heappush(pushes, (left, follower))
        start = delays.get(0, 0)
        return [times[point] + delays.get(point, 0) - start for point in range(count)]
