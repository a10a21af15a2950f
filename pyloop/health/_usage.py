"""How busy the loop is, from counters that it always keeps."""

import math
from dataclasses import dataclass

from pyloop import _core
from pyloop._loop import Loop


@dataclass(frozen=True, slots=True)
class Utilization:
    """Time spent waiting in poll, and all other time for which the loop ran."""

    idle_ms: float
    active_ms: float

    @property
    def utilization(self) -> float:
        """The active share, from 0 to 1; NaN for an empty span."""
        total_ms = self.idle_ms + self.active_ms
        return self.active_ms / total_ms if total_ms else math.nan

    def __sub__(self, earlier: "Utilization") -> "Utilization":
        if not isinstance(earlier, Utilization):
            return NotImplemented
        return Utilization(self.idle_ms - earlier.idle_ms, self.active_ms - earlier.active_ms)


@dataclass(frozen=True, slots=True)
class LoopStats:
    """Two totals since the loop was made, then the present depth of each queue."""

    iterations: int
    callbacks: int
    ready: int
    ticks: int
    microtasks: int
    immediates: int
    pending: int
    closing: int
    timers: int
    timeouts: int


def event_loop_utilization(
    since: Utilization | None = None, *, loop: Loop | None = None
) -> Utilization:
    """Return the running loop's idle and active time, in all or since an earlier reading.

    Given a `loop`, any thread may call it.
    """
    if not isinstance(since, Utilization | None):
        raise TypeError(f"since must be an earlier result of this function, not {since!r}")
    idle_ns, active_ns = _core.loop_times(loop or _core.running_loop("event_loop_utilization"))
    reading = Utilization(idle_ns / 1e6, active_ns / 1e6)
    return reading if since is None else reading - since


def loop_stats(*, loop: Loop | None = None) -> LoopStats:
    """Return the running loop's counters. Given a `loop`, any thread may call it."""
    return LoopStats(*_core.loop_counts(loop or _core.running_loop("loop_stats")))
