"""Loop health as OpenTelemetry instruments. Needs `pip install pyloop-asyncio[opentelemetry]`."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from opentelemetry.metrics import Counter, MeterProvider, UpDownCounter, get_meter

from pyloop.health._export import DELAY_BOUNDS, DESCRIPTIONS, Exporter
from pyloop.health._stall import Stall

_COUNTER_UNITS = {"busy": "s", "idle": "s", "stalls": "{stall}", "stalled": "s"}
_LEVEL_UNITS = {"pool_threads": "{thread}", "pool_busy": "{thread}", "pool_queued": "{job}"}


class Instruments(Exporter):
    """Does what watch() does, and records the loop's metrics until stop().

    They go to `meter_provider`, or else to the global one.
    """

    def __init__(
        self,
        threshold_ms: float = 100,
        on_stall: Callable[[Stall], object] | None = None,
        *,
        context_vars: Iterable[ContextVar[Any] | str] = (),
        meter_provider: MeterProvider | None = None,
    ) -> None:
        meter = get_meter("pyloop", meter_provider=meter_provider)
        self._delay = meter.create_histogram(
            "pyloop.delay",
            "s",
            DESCRIPTIONS["delay"],
            explicit_bucket_boundaries_advisory=DELAY_BOUNDS,
        )
        self._sums: dict[str, Counter | UpDownCounter] = {}
        for key, unit in _COUNTER_UNITS.items():
            self._sums[key] = meter.create_counter(f"pyloop.{key}", unit, DESCRIPTIONS[key])
        for key, unit in _LEVEL_UNITS.items():
            name = f"pyloop.{key.replace('_', '.')}"
            self._sums[key] = meter.create_up_down_counter(name, unit, DESCRIPTIONS[key])
        super().__init__(threshold_ms, on_stall, context_vars)

    def _record_delay(self, seconds: float) -> None:
        self._delay.record(seconds)

    def _add(self, name: str, amount: float, **labels: str) -> None:
        self._sums[name].add(amount, labels)
