from collections.abc import Callable
from typing import Any, Protocol, Self, final, type_check_only

from pyloop._loop import Loop

@final
class DelaySampler:
    def __new__(cls, resolution_ns: int, node_style: bool, /) -> Self: ...
    def _attach(self, loop: Loop, /) -> None: ...
    def _detach(self, loop: Loop, /) -> None: ...
    def buckets(self, reset: bool, /) -> dict[int, int]:
        """The lowest value and the count of each bucket in use, in rising order."""
    def reset(self) -> None: ...
    def record(self, delay_ns: int, /) -> None: ...

@type_check_only
class WatchdogListener(Protocol):
    def on_stall(self, stretch: tuple[Any, ...], /) -> None:
        """Hear of a stall, in the loop's thread. The layout is pyloop.health._diagnosis.Stretch."""
    def on_stuck(self, lasted_ns: int, sample: list[Any], /) -> None:
        """Hear, in the sampler's thread, of a callback that has still not returned."""
    def start_sampler(self) -> None:
        """Start a sampler's thread, because a fork left the old one behind."""

@final
class Watchdog:
    def __new__(cls, loop: Loop, threshold_ns: int, listener: WatchdogListener, /) -> Self: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def sample(self, current_task: Callable[[Loop], object], /) -> None:
        """Be the sampler's thread until stop()."""
    def on_collection(self, phase: str, info: dict[str, int], /) -> None: ...

def loop_times(loop: Loop, /) -> tuple[int, int]:
    """Nanoseconds idle and active."""

def loop_counts(loop: Loop, /) -> tuple[int, ...]:
    """The fields of LoopStats."""
