"""What the exporters share: a watch that also hands on delay, busy time and the pool's state."""

import threading
from collections.abc import Callable, Iterable
from contextvars import Context, ContextVar
from typing import Any

from pyloop import _core
from pyloop._loop import Loop
from pyloop._observers import Subscription
from pyloop._pool import thread_pool_stats
from pyloop.health._delay import DelayMonitor
from pyloop.health._stall import Stall
from pyloop.health._usage import Utilization, event_loop_utilization
from pyloop.health._watch import Watch

# In seconds. The verdicts' limits are among them.
DELAY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1.0, 2.5, 5.0, 10.0)
FLUSH_MS = 1000

DESCRIPTIONS = {
    "delay": "How late the event loop was, sampled every 10 ms",
    "busy": "Time the event loop spent working",
    "idle": "Time the event loop spent waiting",
    "stalls": "Times the event loop was held for longer than the threshold",
    "stalled": "Time the event loop spent in stalls",
    "pool_threads": "Threads that the thread pool may use",
    "pool_busy": "Threads of the pool that are running a job",
    "pool_queued": "Jobs that are waiting for a thread of the pool",
}


class Exporter(Watch):
    """Everything is handed on as an increase, so that workers and machines add up."""

    def __init__(
        self,
        threshold_ms: float,
        on_stall: Callable[[Stall], object] | None,
        context_vars: Iterable[ContextVar[Any] | str],
    ) -> None:
        super().__init__(threshold_ms, on_stall, context_vars=context_vars)
        self._flushing = threading.RLock()
        self._loop: Loop | None = None
        self._usage = Utilization(0, 0)
        self._pool: dict[str, int] = {}
        self._monitor = DelayMonitor()
        self._monitor.enable()
        self._flusher = Subscription(self)

    def _record_delay(self, seconds: float) -> None:
        raise NotImplementedError

    def _add(self, name: str, amount: float, **labels: str) -> None:
        """Add to the instrument that has this name in DESCRIPTIONS."""
        raise NotImplementedError

    def _hear(self, stall: Stall) -> None:
        self._add("stalls", 1, cause=stall.cause.value)
        self._add("stalled", stall.duration_ms / 1e3, cause=stall.cause.value)
        super()._hear(stall)

    def _attach(self, loop: Loop) -> None:
        with self._flushing:
            self._loop, self._usage = loop, event_loop_utilization(loop=loop)
        self._timer = Context().run(_core.set_interval, self.flush, FLUSH_MS).unref()

    def _detach(self, loop: Loop) -> None:
        self._timer.cancel()
        with self._flushing:
            self.flush()
            self._loop = None
            self._set_pool(threads=0, busy=0, queued=0)

    def _set_pool(self, **levels: int) -> None:
        for name, level in levels.items():
            self._add(f"pool_{name}", level - self._pool.get(name, 0))
        self._pool = levels

    def flush(self) -> None:
        """Hand on what is new now. The loop does so once a second; any thread may call it."""
        with self._flushing:
            for bucket in self._monitor.take().buckets:
                for _ in range(bucket.samples):
                    self._record_delay(bucket.middle / 1e9)
            if self._loop is not None:
                usage = event_loop_utilization(loop=self._loop)
                change, self._usage = usage - self._usage, usage
                self._add("busy", max(change.active_ms, 0) / 1e3)
                self._add("idle", max(change.idle_ms, 0) / 1e3)
                pool = thread_pool_stats()
                self._set_pool(threads=pool.size, busy=pool.busy, queued=pool.queued)

    def stop(self) -> None:
        """Stop measuring, and hand on what is left."""
        super().stop()
        self._monitor.disable()
        self._flusher.cancel()
        self.flush()
