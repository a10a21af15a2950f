"""Loop health as Prometheus metrics. Needs `pip install pyloop-asyncio[prometheus]`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client import registry as registries

from pyloop.health._export import DELAY_BOUNDS, DESCRIPTIONS, Exporter
from pyloop.health._stall import Cause, Stall


def _counter(key: str, name: str, *labels: str) -> Counter:
    return Counter(f"pyloop_{name}", DESCRIPTIONS[key], labels, registry=None)


def _gauge(key: str) -> Gauge:
    return Gauge(f"pyloop_{key}", DESCRIPTIONS[key], registry=None, multiprocess_mode="livesum")


class Collector(Exporter, registries.Collector):
    """Does what watch() does, and keeps the loop's metrics in `registry` until stop().

    With PROMETHEUS_MULTIPROC_DIR set, the library's MultiProcessCollector adds up all workers.
    """

    def __init__(
        self,
        threshold_ms: float = 100,
        on_stall: Callable[[Stall], object] | None = None,
        *,
        context_vars: Iterable[ContextVar[Any] | str] = (),
        registry: CollectorRegistry = REGISTRY,
    ) -> None:
        self._delay = Histogram(
            "pyloop_delay_seconds", DESCRIPTIONS["delay"], buckets=DELAY_BOUNDS, registry=None
        )
        self._sums: dict[str, Counter | Gauge] = {
            "busy": _counter("busy", "busy_seconds"),
            "idle": _counter("idle", "idle_seconds"),
            "stalls": _counter("stalls", "stalls", "cause"),
            "stalled": _counter("stalled", "stalled_seconds", "cause"),
            **{key: _gauge(key) for key in ("pool_threads", "pool_busy", "pool_queued")},
        }
        for cause in Cause:  # increase() misses the first stall of a series that starts at 1
            self._add("stalls", 0, cause=cause.value)
            self._add("stalled", 0, cause=cause.value)
        self._registry = registry
        super().__init__(threshold_ms, on_stall, context_vars)
        try:
            registry.register(self)
        except ValueError:
            super().stop()
            raise

    def _record_delay(self, seconds: float) -> None:
        self._delay.observe(seconds)

    def _add(self, name: str, amount: float, **labels: str) -> None:
        metric = self._sums[name]
        (metric.labels(**labels) if labels else metric).inc(amount)

    def describe(self) -> Iterator[Metric]:
        for metric in (self._delay, *self._sums.values()):
            yield from metric.describe()

    def collect(self) -> Iterator[Metric]:
        self.flush()
        for metric in (self._delay, *self._sums.values()):
            yield from metric.collect()

    def stop(self) -> None:
        """Stop measuring and leave the registry."""
        super().stop()
        with suppress(KeyError):
            self._registry.unregister(self)
