"""How long jobs really take, for those that take too long to pass as a lag.

A search starts by taking every job to be quick. When one is not, it learns so and starts again.
"""

import inspect
import itertools
import time
import traceback
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from pyloop._loop import Loop
from pyloop.testing._timeline import TICK_NS, TICKS_PER_S

Span = tuple[int, int]  # the least and the most, in ticks
QUICK: Span = (0, 0)
NOISE = TICKS_PER_S // 20  # what a busy machine may add to any job
SPREAD = 10  # a job's time is known to one part in this many


def _now() -> int:
    return time.monotonic_ns() // TICK_NS


def _call_site() -> Hashable:
    frames = ((frame.f_code, line) for frame, line in traceback.walk_stack(inspect.currentframe()))
    return tuple(itertools.takewhile(lambda each: each[0] is not Loop._drive.__code__, frames))


class Stopwatch:
    """Times the jobs of one run.

    `spans` knows a job by where it was submitted and how often that was before or, in a replay,
    by its number in the run.
    """

    def __init__(self, spans: dict[Hashable, Span], max_lag: int) -> None:
        self._spans, self._slack = spans, max_lag + NOISE
        self._submitted: Counter[Hashable] = Counter()
        self._jobs: dict[Hashable, tuple[Hashable, Span, int, bool]] = {}
        self.used: dict[int, Span] = {}  # by number
        self.surprises: dict[Hashable, int] = {}  # the times of jobs that were outside their span

    def start(self, job: Hashable, is_queued: bool) -> Span:
        site, number = _call_site(), self._submitted.total()
        self._submitted[site] += 1
        key = site, self._submitted[site]
        span = self._spans.get(number) or self._spans.get(key, QUICK)
        if span != QUICK:
            self.used[number] = span
        self._jobs[job] = key, span, _now(), is_queued
        return span

    @contextmanager
    def awaiting(self, job: Hashable) -> Iterator[None]:
        """Surrounds the wait for a job. One that was over before it took at most until then."""
        began = _now()
        yield
        if job in self._jobs:
            key, (least, most), submitted, is_queued = self._jobs.pop(job)
            waited, elapsed = _now() - began, _now() - submitted
            taken = waited if is_queued else elapsed
            if waited > NOISE and taken > most + self._slack:
                self.surprises[key] = taken
            elif elapsed < least // 2:
                self.surprises[key] = 0

    def learn(self, again: "Stopwatch") -> bool:
        """Widen the spans by what a repeat of the run bore out. Returns whether any changed."""
        confirmed = self.surprises.keys() & again.surprises.keys()
        for key in confirmed:
            taken = min(self.surprises[key], again.surprises[key])
            low, high = taken - taken // SPREAD, taken + taken // SPREAD
            least, most = self._spans.get(key, (low, high))
            self._spans[key] = min(least, low), max(most, high)
        return bool(confirmed)
