"""Measuring how late the loop is."""

import threading
from collections.abc import Mapping
from typing import Self

from pyloop import _core
from pyloop._observers import Subscription
from pyloop._periods import to_ns
from pyloop.health._histogram import DelaySnapshot, DelayStatistics
from pyloop.health._subscribing import subscribe


class DelayMonitor(DelayStatistics):
    """A histogram of one loop's delay. Any thread may read it; it never keeps the loop alive."""

    def __init__(self, resolution_ms: float = 10, *, node_style: bool = False) -> None:
        self._sampler = _core.DelaySampler(to_ns("resolution_ms", resolution_ms), node_style)
        self._subscription: Subscription | None = None
        self._switching = threading.RLock()

    def _counts(self) -> Mapping[int, int]:
        return self._sampler.buckets(False)

    def enable(self) -> bool:
        """Sample the running loop or, with none, each run in this thread.

        Returns False if it was enabled already.
        """
        with self._switching:
            if self._subscription is not None:
                return False
            self._subscription = subscribe(self._sampler)
            return True

    def disable(self) -> bool:
        """Stop sampling and keep the figures. Returns False if it was disabled already."""
        with self._switching:
            subscription, self._subscription = self._subscription, None
            if subscription is not None:
                subscription.cancel()
            return subscription is not None

    def reset(self) -> None:
        """Forget the samples so far."""
        self._sampler.reset()

    def take(self) -> DelaySnapshot:
        """Return the samples so far and forget them, in one step that loses none."""
        return DelaySnapshot(self._sampler.buckets(True))

    def __enter__(self) -> Self:
        self.enable()
        return self

    def __exit__(self, *exception: object) -> None:
        self.disable()


def monitor_event_loop_delay(
    resolution_ms: float = 10, *, node_style: bool = False
) -> DelayMonitor:
    """Return a delay histogram, to be started by enable() or a `with` block.

    A sample falls due every `resolution_ms` and records how late the loop got to it, so an idle
    loop reads near zero and a stall counts once for each sample it held up. With `node_style`,
    a sample is the time since the previous one, as in Node.
    """
    return DelayMonitor(resolution_ms, node_style=node_style)
