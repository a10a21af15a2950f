"""The clock of an explored run: its lags come from a Timeline, to which it reports.

Each place where the loop's order depends on the time asks the timeline first, in a way that
settles what the core then does with the same times.
"""

import asyncio
import concurrent.futures
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

from pyloop import _core
from pyloop._asyncio.jobs import chain, copy_outcome, most_workers
from pyloop._loop import Loop
from pyloop._phases import QUEUES, Queue
from pyloop._pool import thread_pool_stats
from pyloop._virtual.clock import END_OF_TIME, MILLISECOND, NEVER, VirtualClock
from pyloop.testing._completions import Completions, Workers
from pyloop.testing._durations import Stopwatch
from pyloop.testing._reading import Reading, moment_of
from pyloop.testing._timeline import TICK_NS, Moment, Timeline

PATIENCE_S = 5.0  # how long the loop is held still for a job to finish in earnest
STALLED = "a job did not finish while the loop was held still for it"
_UNCONTROLLED = "a subprocess, an anyio worker, another thread or an outside peer took part"
_LOOKUPS = "more name lookups were under way than the pool runs at once"
_HOLD = "ExploredJob"

ExecutorJob = tuple[concurrent.futures.Future[Any], asyncio.Future[Any]]


class ExploringClock(VirtualClock):
    """Follows the timeline until let_go(), and is a plain virtual clock from then on."""

    def __init__(self, loop: Loop, timeline: Timeline, max_lag: int, stopwatch: Stopwatch) -> None:
        super().__init__(loop)
        self._stopwatch = stopwatch
        self.timeline = timeline
        self._max_lag = max_lag
        self._thread = threading.get_ident()
        self._now = Moment(0)
        self._moments = {0: self._now}  # by nanoseconds: each that has been the present
        self._callback_limit: Moment | None = None  # when the running callback has to end
        self._steps = 0  # in the latest callback; each adds a tick to its length
        self._timers: dict[int, tuple[object, Moment]] = {}  # asyncio's, by the handle's id
        # The pool and I/O report in poll, and an executor's threads at any moment.
        self._polled = Completions[_core.Handle](timeline, max_lag, stopwatch)
        self._executed = Completions[ExecutorJob](timeline, max_lag, stopwatch)
        self._held: dict[_core.Handle, Hashable] = {}  # really ready, with the source of each
        self._is_delivering = False
        self._has_just_woken = False
        self.follow(True)

    @property
    def is_exploring(self) -> bool:
        return self.timeline.is_open and threading.get_ident() == self._thread

    def let_go(self) -> None:
        """Give back everything that was held."""
        if self.timeline.is_open:
            self.timeline.is_open = False
            self.follow(False)
            if self.outside.strangers:
                self.timeline.gaps.add(_UNCONTROLLED)
            for handle in self._held:
                self.make_ready(handle)
            for handle in self._polled.waiting:
                self.loop._holds.pop(handle, None)
            for job in self._executed.waiting:
                self._deliver_when_done(job)
            self._held.clear()

    # The passing of time. No two points of the present share a time, so a time names its point.

    def _step(self, by: Moment, *after: Moment) -> None:
        self._now = self.timeline.add([self._now.plus(1), *after], by)
        now_ns = self.timeline.time_of(self._now) * TICK_NS
        self._moments[now_ns] = self._now
        self.move_to(now_ns)

    def _use_now(self) -> Moment:
        """Return the present moment, and let the running callback take more of its time."""
        now = self._now
        if self._callback_limit is not None:
            self._callback_limit = self._callback_limit.plus(1)
            self._steps += 1
            self._step(self._callback_limit)
        return now

    def _on_begin(self) -> None:
        self._callback_limit = self._now.plus(self._max_lag)
        self._steps = 0
        self._has_just_woken = False
        self._use_now()

    def _on_end(self) -> None:
        self._use_now()
        self._callback_limit = None

    def time(self) -> float:
        if not self.is_exploring or self._callback_limit is None:
            return super().time()
        return Reading.of(self.timeline, ({self._use_now().point: 1}, 0))

    def spend(self, duration_ns: int) -> None:
        if not self.is_exploring or self._callback_limit is None:
            super().spend(duration_ns)
            return
        ticks = max(duration_ns // TICK_NS, 1)
        self._callback_limit = self._callback_limit.plus(ticks)
        self._step(self._now.plus(ticks), self._now.plus(ticks))
        self._use_now()

    def set_flowing(self, flows: bool, /) -> None:
        super().set_flowing(flows and not self.timeline.is_open)

    # Timers.

    def note_timer(self, timer: asyncio.TimerHandle, moment: Moment) -> None:
        self._timers[id(timer)] = (timer, moment)

    def _asyncio_timers(self) -> list[tuple[Moment, None]]:
        known = self._timers
        self._timers = {
            id(timer): known.get(id(timer)) or (timer, moment_of(max(when, 0), self.timeline))
            for _, when, timer in sorted(self.timers())
            if when < END_OF_TIME
        }
        return [(moment, None) for _, moment in self._timers.values()]

    def _timeout(self, due_ns: int, delay_ms: int) -> Moment:
        delay_ns = delay_ms * MILLISECOND
        # A list's expiry has been a double, which is coarser than 1 ns after some months.
        began = self._moments.get(round((due_ns - delay_ns) / TICK_NS) * TICK_NS)
        return Moment(0, due_ns // TICK_NS) if began is None else began.plus(delay_ns // TICK_NS)

    def _timeout_lists(self) -> list[tuple[Moment, tuple[int, list[int]]]]:
        return [
            (self._timeout(expiry_ns, delay_ms), (delay_ms, deadlines))
            for _, delay_ms, expiry_ns, deadlines in sorted(self.timeout_lists())
        ]

    def _on_timeouts(self, will_wait: bool) -> bool:
        """Say whether to run Node's timers now.

        When they are all that is left, due now and due after the next poll give the same order.
        Taking only the second keeps a chain of timers from doubling the search at each link.
        """
        if will_wait and not self._has_just_woken and not self._has_other_work():
            return False
        for delay_ms, deadlines in self.timeline.due(self._timeout_lists(), self._now):
            for due_ns in deadlines:
                if not self.timeline.is_by(self._timeout(due_ns, delay_ms), self._now):
                    break
        return True

    def _has_other_work(self) -> bool:
        return bool(
            self.loop._holds or self.settlers or self.timers() or self.outside.has_watchers()
        )

    # Jobs.

    def _on_schedule(self, handle: _core.Handle) -> None:
        queue = QUEUES[handle._queue]
        if queue is Queue.POOL:
            self._add_pool_job(handle)
        elif queue is not Queue.READY:
            self._use_now()
        elif self._executed.waiting and not self._is_delivering:
            self._queue_executed(self._use_now())

    def _add_pool_job(self, handle: _core.Handle) -> None:
        size = thread_pool_stats().size
        limits = [Workers("pool", size)]
        if self.is_slow_job(handle):
            limits.append(Workers("lookups", (size + 1) // 2))
            if self._polled.are_busy(limits[1]):
                self.timeline.gaps.add(_LOOKUPS)
        self._polled.add_job(handle, self._use_now(), *limits)
        self.loop._holds[handle] = _HOLD

    def add_executor_job(self, executor: object, job: ExecutorJob) -> None:
        workers = Workers(id(executor), most_workers(executor))
        self._executed.add_job(job, self._use_now(), workers)
        self.loop._holds[job] = _HOLD

    def _queue_executed(self, now: Moment) -> None:
        self._is_delivering = True
        for job in self._executed.take_due(now):
            self.loop.call_soon(self._deliver, job)
        self._is_delivering = False

    def _deliver(self, job: ExecutorJob) -> None:
        source, future = job
        if future.cancelled():
            source.cancel()
        elif not self._await_executed(job):
            self.timeline.gaps.add(STALLED)
            self.let_go()
            self._deliver_when_done(job)
            return
        self.loop._holds.pop(job)
        copy_outcome(source, future)

    def _await_executed(self, job: ExecutorJob) -> bool:
        with self._stopwatch.awaiting(job):
            return job[0].done() or not concurrent.futures.wait([job[0]], PATIENCE_S).not_done

    def _deliver_when_done(self, job: ExecutorJob) -> None:
        self.loop._holds[job] = "ExecutorJob"
        chain(*job)
        job[1].add_done_callback(lambda _: self.loop._holds.pop(job, None))

    # Poll.

    def _on_poll(self, timeout_ns: int) -> None:
        if not self.timeline.is_open:
            super()._on_poll(timeout_ns)
            return
        has_jobs = self.outside.has_jobs_beside_pool() or self._real_blocks > 0
        self._gather_until(lambda: not self.outside.has_bytes_in_flight(self._held))
        if not self.timeline.is_open:
            return
        self._gather()
        is_uncontrolled = self.outside.has_peers(self._held) or has_jobs
        if has_jobs:
            self.timeline.gaps.add(_UNCONTROLLED)
        timers = self._asyncio_timers()
        self._has_just_woken = True
        if timeout_ns != 0 and not self.is_busy:
            self._idle([moment for moment, _ in [*timers, *self._timeout_lists()]], is_uncontrolled)
        self._queue_executed(self._now)
        self._queue_polled()
        self.timeline.due(timers, self._now)

    def _gather(self) -> None:
        """Really poll, and hold what that finds."""
        self.poll(0)
        arrivals = []
        for handle in self.take_ready():
            queue = QUEUES[handle._queue]
            if queue is Queue.POOL and handle in self.loop._holds:
                self._held[handle] = queue
            elif queue is not Queue.IO:
                if self.is_from_thread(handle):
                    self.timeline.gaps.add(_UNCONTROLLED)
                self.make_ready(handle)
            elif handle not in self._held:
                arrivals.append(handle)
        if arrivals:
            descriptors = {handle: fd for fd, _, _, handle in self.watches()}
            self._held |= {handle: descriptors.get(handle, handle) for handle in arrivals}
            self._polled.add_arrivals(arrivals, self._now)
        for handle in [each for each in self._polled.waiting if each.cancelled()]:
            self._release(handle)
            del self._polled.waiting[handle]

    def _gather_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not is_done() and self.timeline.is_open:
            if time.monotonic() > deadline:
                self.timeline.gaps.add(STALLED)
                self.let_go()
            else:
                time.sleep(50e-6)  # a poll would return at once for what is held
                self._gather()

    def _idle(self, timers: list[Moment], is_uncontrolled: bool) -> None:
        """Sleep until the first timer or completion, and wake up to `max_lag` late."""
        arrivals = [end for handle, end in self._polled.waiting.items() if self._is_io(handle)]
        if self.settlers and not arrivals:
            if not any(self.timeline.is_by(timer, self._now) for timer in timers):
                self.wake_settlers()
            return
        completions = [*self._polled.waiting.values(), *self._executed.waiting.values()]
        if is_uncontrolled and not completions:
            self.timeline.gaps.add(_UNCONTROLLED)
            due_ns = min(map(self.timeline.time_of, timers), default=NEVER) * TICK_NS
            if self.poll(min(due_ns, NEVER) - self.now_ns) or not timers:
                return
        if not timers and not completions:
            self.give_up(NEVER)
            return
        first = self.timeline.first([*completions, *timers])
        latest = first.plus(self._max_lag + self._steps)
        if self.timeline.is_by(self._now, latest):
            self._step(latest.plus(1), first)

    @staticmethod
    def _is_io(handle: _core.Handle) -> bool:
        return QUEUES[handle._queue] is Queue.IO

    def _queue_polled(self) -> None:
        """What has come joins the batch; all that one descriptor reports stays together."""
        due = self._polled.take_due(self._now)
        for handle in due:
            self._await_polled(handle)
        batch: dict[Hashable, list[_core.Handle]] = {}
        for handle in due:
            if (source := self._release(handle)) is not None:
                batch.setdefault(source, []).append(handle)
        for handles in batch.values():
            for handle in handles:
                self.make_ready(handle)

    def _await_polled(self, handle: _core.Handle) -> None:
        with self._stopwatch.awaiting(handle):
            self._gather_until(lambda: handle in self._held or handle.cancelled())

    def _release(self, handle: _core.Handle) -> Hashable:
        """Stop holding a handle, and return its source if it was really ready."""
        self.loop._holds.pop(handle, None)
        return self._held.pop(handle, None)
