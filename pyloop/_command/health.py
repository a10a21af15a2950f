"""The health report of `pyloop run`: stalls as they happen, then the delay and the worst lines."""

import argparse
import functools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields

from pyloop._command.hooks import around_each_run, before_termination
from pyloop._command.output import say, writable
from pyloop._observers import Subscription
from pyloop._periods import to_ns
from pyloop.health._delay import DelayMonitor
from pyloop.health._histogram import DelaySnapshot
from pyloop.health._ledger import Ledger
from pyloop.health._lookout import Lookout
from pyloop.health._stall import Stall

REPORTED_LINES = 10


def _milliseconds(text: str) -> float:
    try:
        return to_ns("the value", float(text)) / 1e6
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that start() reads."""
    group = parser.add_argument_group("health")
    add_duration = functools.partial(group.add_argument, type=_milliseconds, metavar="MS")
    add_duration("--threshold", default=100, help="the shortest stall (default: %(default)s)")
    add_duration("--fail-p99", help="exit with 1 if the delay's 99th percentile is above this")
    add_duration("--fail-max", help="exit with 1 if the longest delay is above this")
    group.add_argument(
        "--context",
        action="append",
        default=[],
        metavar="NAME",
        help="show this context variable with each stall; may be repeated",
    )
    group.add_argument("--json", type=writable, metavar="FILE", help="also write it as JSON")


def _as_json(stall: Stall) -> dict[str, object]:
    record = {field.name: getattr(stall, field.name) for field in fields(stall)}
    record["context"] = {name: str(value) for name, value in stall.context.items()}
    record["stack"] = [
        {"filename": frame.filename, "lineno": frame.lineno, "function": frame.name}
        for frame in stall.stack
    ]
    return record


class _ProgramHealth:
    """Monitors and watches every run of a loop, in any thread."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._limits = {"p99": options.fail_p99, "max": options.fail_max}
        self._process = os.getpid()
        self._ledger = Ledger()
        self._lookout = Lookout(options.threshold, self._hear, options.context)
        self._monitors: list[DelayMonitor] = []
        self._spare_monitors: list[DelayMonitor] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        monitor, subscription = self._borrow_monitor(), Subscription(self._lookout)
        try:
            with monitor:
                yield
        finally:
            subscription.cancel()
            self._spare_monitors.append(monitor)

    def _borrow_monitor(self) -> DelayMonitor:
        with suppress(IndexError):
            return self._spare_monitors.pop()
        # A stall can read short by the resolution, which matters when there is a limit.
        monitor = DelayMonitor(1 if any(self._limits.values()) else 10)
        self._monitors.append(monitor)
        return monitor

    def _hear(self, stall: Stall) -> None:
        self._ledger.add(stall)
        if (text := self._ledger.announcement(stall)) is not None:
            say(f"pyloop: {text}")

    def _failures(self, figures: dict[str, float]) -> list[str]:
        if any(self._limits.values()) and not self._monitors:
            return ["the program ran no pyloop, so its delay is unknown"]
        return [
            f"the {name} delay of {figures[name]:.1f} ms is above {limit:g} ms"
            for name, limit in self._limits.items()
            if limit is not None and figures.get(name, 0) > limit
        ]

    def report(self) -> int:
        """Print and save the report, unless this is a forked child, and return the exit status."""
        if os.getpid() != self._process:
            return 0
        delay = sum((monitor.snapshot() for monitor in self._monitors), DelaySnapshot())
        failures = self._failures(delay.summary())
        say(f"\n{delay.report()}\n{self._ledger.report(self._options.threshold, REPORTED_LINES)}")
        for failure in failures:
            say(f"pyloop: failed: {failure}")
        if self._options.json is not None:
            lines = [
                {"count": line.count, "total_ms": line.total_ms, "longest": _as_json(line.longest)}
                for line in self._ledger.lines()
            ]
            document = {
                "samples": delay.count,
                "delay_ms": delay.summary(),
                "verdict": delay.verdict(),
                "threshold_ms": self._options.threshold,
                "stall_count": self._ledger.count,
                "stalls": [_as_json(stall) for stall in self._ledger.stalls()],
                "lines": lines,
                "failures": failures,
            }
            self._options.json.write_text(json.dumps(document, indent=2) + "\n")
        return 1 if failures else 0


def start(options: argparse.Namespace) -> Callable[[], int]:
    """Watch from now on. Returns the call that reports, and gives the exit status."""
    health = _ProgramHealth(options)
    around_each_run(health.watching)
    before_termination(health.report)
    return health.report
