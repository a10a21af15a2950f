"""Statistics over recorded delays."""

import enum
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate
from numbers import Real
from typing import NamedTuple

from pyloop import _core

REPORTED_PERCENTILES = (50, 75, 90, 99, 99.9, 100)
# Where each verdict's band of delay begins.
ACCEPTABLE_MS, BAD_MS, CRITICAL_MS = 10, 50, 200


class Verdict(enum.StrEnum):
    """What the 99th percentile of the delay says of a loop."""

    HEALTHY = "healthy"
    ACCEPTABLE = "acceptable"
    BAD = "bad"
    CRITICAL = "critical"


_MEANINGS = {
    Verdict.HEALTHY: f"p99 is under {ACCEPTABLE_MS} ms",
    Verdict.ACCEPTABLE: (
        f"p99 is {ACCEPTABLE_MS} to {BAD_MS} ms; something holds the loop at times"
    ),
    Verdict.BAD: f"p99 is {BAD_MS} to {CRITICAL_MS} ms; users notice",
    Verdict.CRITICAL: f"p99 is over {CRITICAL_MS} ms; at times nothing is served",
}


class Bucket(NamedTuple):
    """How many samples lay from `low` to `high` nanoseconds, both included."""

    low: int
    high: int
    samples: int

    @property
    def middle(self) -> int:
        return (self.low + self.high + 1) // 2


def _top_of(low: int) -> int:
    """Return the highest value of a bucket: the core keeps a value's first eleven bits."""
    return low + (1 << max(low.bit_length() - 11, 0)) - 1


class DelayStatistics:
    """Figures in nanoseconds, good to three significant digits. With no samples they are NaN."""

    def _counts(self) -> Mapping[int, int]:
        """Return the count of each bucket in use by its lowest value, in rising order."""
        raise NotImplementedError

    def snapshot(self) -> "DelaySnapshot":
        """Return the samples so far as a value that no longer changes. Any thread may call it."""
        return DelaySnapshot(self._counts())

    @property
    def buckets(self) -> list[Bucket]:
        """The buckets that hold samples, in rising order."""
        return [Bucket(low, _top_of(low), count) for low, count in self._counts().items()]

    @property
    def count(self) -> int:
        return sum(self._counts().values())

    @property
    def min(self) -> float:
        return next(iter(self._counts()), math.nan)

    @property
    def max(self) -> float:
        return self.percentile(100)

    @property
    def mean(self) -> float:
        return _moments(self.buckets)[0]

    @property
    def stddev(self) -> float:
        """The standard deviation of the population."""
        return _moments(self.buckets)[1]

    @property
    def percentiles(self) -> dict[float, float]:
        """p50, p75, p90, p99, p99.9 and p100, by percentile; empty with no samples."""
        frozen = self.snapshot()
        return {p: frozen.percentile(p) for p in REPORTED_PERCENTILES} if frozen.count else {}

    def percentile(self, percentile: float) -> float:
        """Return the delay that this share of the samples, above 0 and up to 100, stayed within."""
        if not isinstance(percentile, int | float | Real):
            raise TypeError(f"percentile must be a number, not {percentile!r}")
        if not 0 < percentile <= 100:
            raise ValueError(f"percentile must be above 0 and at most 100, not {percentile!r}")
        counts = self._counts()
        if not counts:
            return math.nan
        ranks = list(accumulate(counts.values()))
        rank = math.floor(percentile * ranks[-1] / 100 + 0.5)
        return _top_of(list(counts)[bisect_left(ranks, rank)])

    def verdict(self) -> Verdict | None:
        """Judge the 99th percentile. Returns None with no samples."""
        p99_ms = self.percentile(99) / 1e6
        if math.isnan(p99_ms):
            return None
        if p99_ms < ACCEPTABLE_MS:
            return Verdict.HEALTHY
        if p99_ms <= BAD_MS:
            return Verdict.ACCEPTABLE
        return Verdict.BAD if p99_ms <= CRITICAL_MS else Verdict.CRITICAL

    def summary(self) -> dict[str, float]:
        """Return min, mean, p50, p90, p99 and max in milliseconds; empty with no samples."""
        frozen = self.snapshot()
        percentiles = {f"p{p}": frozen.percentile(p) for p in (50, 90, 99)}
        figures = {"min": frozen.min, "mean": frozen.mean, **percentiles, "max": frozen.max}
        return {name: ns / 1e6 for name, ns in figures.items()} if frozen.count else {}

    def report(self) -> str:
        """Return the figures and the verdict as lines of text."""
        frozen = self.snapshot()
        if (verdict := frozen.verdict()) is None:
            return "Event loop delay: no samples; no pyloop ran for long enough while monitored"
        rows = [f"  {name:<5}{ms:10.2f} ms" for name, ms in frozen.summary().items()]
        title = f"Event loop delay, {frozen.count:,} sample{'s' * (frozen.count != 1)}"
        return "\n".join([title, *rows, f"  {verdict}: {_MEANINGS[verdict]}"])

    def __str__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        from pyloop.notebook import histogram_html

        return histogram_html(self)

    def __repr__(self) -> str:
        frozen = self.snapshot()
        figures = "".join(f" {name}={ms:.2f}ms" for name, ms in frozen.summary().items())
        return f"<{type(self).__name__} count={frozen.count}{figures}>"


def _moments(buckets: list[Bucket]) -> tuple[float, float]:
    count = sum(bucket.samples for bucket in buckets)
    if count == 0:
        return math.nan, math.nan
    mean = sum(bucket.middle * bucket.samples for bucket in buckets) / count
    spread = sum((bucket.middle - mean) ** 2 * bucket.samples for bucket in buckets)
    return mean, math.sqrt(spread / count)


class DelaySnapshot(DelayStatistics):
    """Delays at one moment. `later - earlier` is what lay between; `a + b` merges two loops."""

    def __init__(self, counts: Mapping[int, int] | None = None) -> None:
        self._frozen = dict(sorted(counts.items())) if counts else {}

    @classmethod
    def of(cls, delays_ns: Iterable[int]) -> "DelaySnapshot":
        """Return the histogram of these delays."""
        sampler = _core.DelaySampler(1_000_000, False)
        for delay_ns in delays_ns:
            sampler.record(delay_ns)
        return cls(sampler.buckets(False))

    def _counts(self) -> Mapping[int, int]:
        return self._frozen

    def snapshot(self) -> "DelaySnapshot":
        return self

    def __add__(self, other: "DelaySnapshot") -> "DelaySnapshot":
        if not isinstance(other, DelaySnapshot):
            return NotImplemented
        return DelaySnapshot(Counter(self._frozen) + Counter(other._frozen))

    def __sub__(self, earlier: "DelaySnapshot") -> "DelaySnapshot":
        if not isinstance(earlier, DelaySnapshot):
            return NotImplemented
        mine, theirs = Counter(self._frozen), Counter(earlier._frozen)
        if not theirs <= mine:
            raise ValueError(
                "only an earlier snapshot of the same monitor, with no reset() since, "
                "can be subtracted"
            )
        return DelaySnapshot(mine - theirs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DelaySnapshot) and self._frozen == other._frozen

    def __hash__(self) -> int:
        return hash(tuple(self._frozen.items()))
