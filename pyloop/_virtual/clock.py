"""When a virtual clock stands still, jumps or runs at real speed."""

import asyncio
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyloop import _core
from pyloop._loop import Loop
from pyloop._virtual.deadlock import deadlock
from pyloop._virtual.outside import Outside

NEVER = 2**63 - 1
END_OF_TIME = NEVER // 2 / 1e9  # in seconds; a later timer never falls due
MILLISECOND = 1_000_000
# A loop that spins until a timer fires would never end, so a long spin begins to take time.
FREE_ITERATIONS, SPIN_NS = 100_000, 1000
# How long another thread has to end what looks like a deadlock.
GRACE_NS = 500 * MILLISECOND


class VirtualClock(_core.Simulation):
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.outside = Outside(loop, self)
        self.settlers: list[asyncio.Future[None]] = []
        self._reached = 0.0  # the latest deadline jumped to, which nanoseconds may round down
        self._real_blocks = 0
        self._real_blocks_lock = threading.Lock()
        self._busy_iterations = 0
        self._working_since_ns: int | None = None
        self._stuck_since_ns: int | None = None

    def time(self) -> float:
        return max(self.now_ns / 1e9, self._reached)

    def spend(self, duration_ns: int) -> None:
        self.move_to(self.now_ns + duration_ns)

    @contextmanager
    def real_time(self) -> Iterator[None]:
        self._count_real_block(1)
        try:
            yield
        finally:
            self._count_real_block(-1)

    def _count_real_block(self, change: int) -> None:
        with self._real_blocks_lock:
            self._real_blocks += change
            self.set_flowing(self._real_blocks > 0)

    def close(self) -> None:
        self.settlers.clear()

    def _on_poll(self, timeout_ns: int) -> None:
        has_jobs = self.outside.has_jobs()
        self._keep_pace(has_jobs)
        is_owed = timeout_ns != 0 and self.outside.has_bytes_in_flight()
        if self.poll(MILLISECOND if is_owed else 0) or timeout_ns == 0 or is_owed:
            self._stuck_since_ns = None
            self._busy_iterations += 1
            if self._busy_iterations > FREE_ITERATIONS and self._next_timer()[1] != NEVER:
                self.spend(SPIN_NS)
            return
        when, due_ns = self._next_timer()
        if due_ns <= self.now_ns:
            self._jump(when, due_ns)
        elif self.settlers:
            self.wake_settlers()
        elif has_jobs or self._real_blocks or self.outside.has_peers():
            self._wait(timeout_ns, due_ns)
        elif due_ns != NEVER:
            self._jump(when, due_ns)
        else:
            self.give_up(timeout_ns)

    def _next_timer(self) -> tuple[float, int]:
        """The earliest deadline, in seconds if it is asyncio's, and in nanoseconds."""
        when, timeout_ns = self.next_timers()
        timer_ns = round(max(when, 0) * 1e9) if when < END_OF_TIME else NEVER
        return (when, timer_ns) if timer_ns <= timeout_ns else (-math.inf, timeout_ns)

    def _jump(self, when: float, due_ns: int) -> None:
        if due_ns > self.now_ns:
            self._busy_iterations = 0
        self.move_to(due_ns)
        self._reached = max(self._reached, when)

    def _keep_pace(self, has_jobs: bool) -> None:
        """Count the real time that callbacks took while a job was under way."""
        since_ns = self._working_since_ns
        self._working_since_ns = None
        if has_jobs and not self._real_blocks:
            self._working_since_ns = time.monotonic_ns()
            if since_ns is not None:
                self.spend(self._working_since_ns - since_ns)

    def _wait(self, timeout_ns: int, due_ns: int) -> None:
        """Wait at real speed. Oversleeping does not count, so timers keep their exact times."""
        self._busy_iterations = 0
        now_ns, began_ns = self.now_ns, time.monotonic_ns()
        self.poll(min(timeout_ns, due_ns - now_ns))
        ended_ns = time.monotonic_ns()
        self.move_to(min(now_ns + ended_ns - began_ns, due_ns))
        if self._working_since_ns is not None:
            self._working_since_ns = ended_ns

    def wake_settlers(self) -> None:
        settlers, self.settlers = self.settlers, []
        for settler in settlers:
            if not settler.done():
                settler.set_result(None)

    def give_up(self, timeout_ns: int) -> None:
        """Raise DeadlockError, once any other thread has had its chance."""
        now_ns = time.monotonic_ns()
        self._stuck_since_ns = self._stuck_since_ns or now_ns
        left_ns = self._stuck_since_ns + GRACE_NS - now_ns
        if left_ns <= 0 or threading.active_count() == 1:
            self._stuck_since_ns = None
            raise deadlock(self.loop)
        if self.poll(min(timeout_ns, left_ns)):
            self._stuck_since_ns = None
