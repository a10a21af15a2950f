"""The ranges in which the core counts delays."""

import math
from typing import NamedTuple


class Bucket(NamedTuple):
    """How many samples lay from `low` to `high` nanoseconds, both included."""

    low: int
    high: int
    samples: int

    @property
    def middle(self) -> int:
        return (self.low + self.high + 1) // 2


def top_of(low: int) -> int:
    """Return the highest value of a bucket: the core keeps a value's first eleven bits."""
    return low + (1 << max(low.bit_length() - 11, 0)) - 1


def moments(buckets: list[Bucket]) -> tuple[float, float]:
    """Return the mean and the standard deviation."""
    count = sum(bucket.samples for bucket in buckets)
    if count == 0:
        return math.nan, math.nan
    mean = sum(bucket.middle * bucket.samples for bucket in buckets) / count
    spread = sum((bucket.middle - mean) ** 2 * bucket.samples for bucket in buckets)
    return mean, math.sqrt(spread / count)
