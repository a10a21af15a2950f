"""Statistics over recorded delays."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from numbers import Real

from pyloop._words import count
from pyloop.health._buckets import Bucket, moments, top_of
from pyloop.health._verdict import MEANINGS, Verdict, judge

REPORTED_PERCENTILES = (50, 75, 90, 99, 99.9, 100)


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
        return [Bucket(low, top_of(low), samples) for low, samples in self._counts().items()]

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
        return moments(self.buckets)[0]

    @property
    def stddev(self) -> float:
        """The standard deviation of the population."""
        return moments(self.buckets)[1]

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
        return top_of(list(counts)[bisect_left(ranks, rank)])

    def verdict(self) -> Verdict | None:
        """Judge the 99th percentile. Returns None with no samples."""
        p99_ms = self.percentile(99) / 1e6
        return None if math.isnan(p99_ms) else judge(p99_ms)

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
        title = f"Event loop delay, {count(frozen.count, 'sample')}"
        return "\n".join([title, *rows, f"  {verdict}: {MEANINGS[verdict]}"])

    def __str__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        from pyloop._display.markup import block, paragraph
        from pyloop.health._plot import delays_html

        frozen = self.snapshot()
        if not frozen.count:
            return block(paragraph(frozen.report()))
        return delays_html(frozen.buckets, frozen.summary())

    def __repr__(self) -> str:
        frozen = self.snapshot()
        figures = "".join(f" {name}={ms:.2f}ms" for name, ms in frozen.summary().items())
        return f"<{type(self).__name__} count={frozen.count}{figures}>"


class DelaySnapshot(DelayStatistics):
    """Delays at one moment. `later - earlier` is what lay between; `a + b` merges two loops."""

    def __init__(self, counts: Mapping[int, int] | None = None) -> None:
        self._frozen = dict(sorted(counts.items())) if counts else {}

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
