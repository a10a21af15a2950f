"""Medians, spreads and speed-ups of measured rows, and how they are written."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from .catalogue import AIMS, Shape
from .loops import PEERS
from .runner import Outcome

CLOCKS = {"cpu_ns": "CPU", "wall_ns": "wall"}


@dataclass(frozen=True)
class Result:
    """One row on one interpreter."""

    name: str
    group: str
    shape: Shape
    outcomes: dict[str, Outcome]

    def values(self, case: str, metric: str) -> list[float]:
        samples = self.outcomes.get(case, {}).get("samples", [])
        return [sample[metric] for sample in samples if metric in sample]

    def median(self, case: str, metric: str) -> float | None:
        values = self.values(case, metric)
        return statistics.median(values) if values else None

    def spread(self, case: str, metric: str) -> float:
        """Half the interquartile range, as a fraction of the median."""
        values = self.values(case, metric)
        if len(values) < 2:
            return 0
        low, middle, high = statistics.quantiles(values, method="inclusive")
        return (high - low) / 2 / middle if middle else 0

    def best_peer(self, metric: str) -> str | None:
        measured = [peer for peer in PEERS if self.values(peer, metric)]
        return min(measured, key=lambda peer: self.median(peer, metric), default=None)

    def speedup(self, rival: str, metric: str) -> float | None:
        """A rival's cost over pyloop's. The rival "best" is this row's cheapest peer."""
        case = self.best_peer(metric) if rival == "best" else rival
        theirs, ours = self.median(case, metric), self.median("pyloop", metric)
        return theirs / ours if theirs and ours else None

    def cell(self, case: str, metric: str) -> str:
        """A median with its spread, or the reason that there is none."""
        median = self.median(case, metric)
        if median is None:
            return self.outcomes.get(case, {}).get("status", "")
        return f"{quantity(median, metric)} ±{self.spread(case, metric):.0%}"


def headline(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if result.group in AIMS]


def mean_speedup(results: list[Result], rival: str, metric: str) -> str:
    """The geometric mean, which says so when it has to leave rows out."""
    known = [ratio for result in results if (ratio := result.speedup(rival, metric))]
    if not known:
        return ""
    partial = f" ({len(known)} of {len(results)} rows)" if len(known) < len(results) else ""
    return times(statistics.geometric_mean(known)) + partial


def means_table(results: list[Result]) -> list[list[str]]:
    """Geometric means by group, then over the headline's rows, with a heading line."""
    rivals = {"uvloop": "uvloop", "best": "best peer"}
    columns = [(rival, metric) for rival in rivals for metric in CLOCKS]
    groups = {name: [result for result in results if result.group == name] for name in AIMS}
    groups[f"All {len(headline(results))} rows"] = headline(results)
    groups["Applications"] = [result for result in results if result.group == "Applications"]
    heading = [f"{rivals[rival]}, {CLOCKS[metric]}" for rival, metric in columns]
    return [["Speed-up over", *heading, "Aim over uvloop"]] + [
        [name, *(mean_speedup(rows, *column) for column in columns), times(AIMS.get(name))]
        for name, rows in groups.items()
        if rows
    ]


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def quantity(value: float, metric: str) -> str:
    step, units = (1024, ["B", "KiB", "MiB"]) if metric == "bytes" else (1000, ["ns", "µs", "ms"])
    while value >= 999.5 and len(units) > 1:
        value, units = value / step, units[1:]
    decimals = 2 if value < 9.995 else 1 if value < 99.95 else 0
    return f"{value:.{decimals}f} {units[0]}"


def describe_shape(shape: Shape) -> str:
    return ", ".join(f"{name}={value}" for name, value in shape.items())
