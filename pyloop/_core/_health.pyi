from typing import Self, final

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

def loop_times(loop: Loop, /) -> tuple[int, int]:
    """Nanoseconds idle and active."""

def loop_counts(loop: Loop, /) -> tuple[int, ...]:
    """The fields of LoopStats."""
