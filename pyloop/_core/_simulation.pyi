import asyncio
from typing import Self

from typing_extensions import disjoint_base

from pyloop._core._loop import Handle, LoopBase

@disjoint_base
class Simulation:
    """Gives a new loop a clock that starts at 0. A subclass defines _on_poll() and close()."""

    def __new__(cls, loop: LoopBase, /, *args: object) -> Self: ...
    @property
    def now_ns(self) -> int: ...
    @property
    def is_busy(self) -> bool:
        """Whether the loop has work ready, or is stopping."""
    @property
    def pool_jobs(self) -> int:
        """How many of the loop's pool jobs have not finished."""
    def move_to(self, time_ns: int, /) -> None:
        """Move the clock forward. An earlier time is ignored."""
    def set_flowing(self, flows: bool, /) -> None:
        """Set whether the clock also runs at real speed, and wake the loop."""
    def poll(self, timeout_ns: int, /) -> bool:
        """Really poll, and say whether anything happened or is ready. For _on_poll() only."""
    def take_ready(self) -> list[Handle]:
        """Empty the ready queue. For _on_poll() only."""
    def make_ready(self, handle: Handle, /) -> None: ...
    def is_from_thread(self, handle: Handle, /) -> bool: ...
    def is_slow_job(self, handle: Handle, /) -> bool:
        """Whether this is a pool job that may take only half of the threads."""
    def follow(self, wanted: bool, /) -> None:
        """Set whether _on_begin(), _on_end(), _on_schedule() and _on_timeouts() are called."""
    def next_timers(self) -> tuple[float, int]:
        """The earliest of asyncio's timers, in seconds, and of Node's, in nanoseconds."""
    def timers(self) -> list[tuple[int, float, asyncio.TimerHandle]]:
        """asyncio's timers: rank among equals, deadline and handle."""
    def timeout_lists(self) -> list[tuple[int, int, int, list[int]]]:
        """Node's timer lists: rank among equals, delay in ms, expiry and deadlines in ns."""
    def watches(self) -> list[tuple[int, bool, bool, Handle]]:
        """Watchers: descriptor, whether it reads, whether it is referenced, and handle."""
