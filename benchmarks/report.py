"""Writes saved results into a Markdown page, between its markers, with a chart beside it."""

import argparse
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import chart, figures, tools
from .catalogue import FLOOR
from .figures import CLOCKS, Result
from .loops import LOOPS, PEERS

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"
Table = list[list[str]]  # the first line is the heading


def escape(text: str) -> str:
    return re.sub(r"([\\|<`*\[])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    heading, *lines = ["| " + " | ".join(map(escape, line)) + " |" for line in table]
    return "\n".join([heading, "|" + "---|" * len(table[0]), *lines])


def cases_of(rows: list[Result]) -> list[str]:
    return list(dict.fromkeys(case for row in rows for case in row.outcomes))


def grid(rows: list[Result], cases: list[str], cell: Callable[[Result, str], str]) -> Table:
    return [["Row", *cases]] + [[row.name, *(cell(row, case) for case in cases)] for row in rows]


def costs(rows: list[Result], metric: str, *rivals: str) -> Table:
    """Each case's cost, then pyloop's speed-up over each rival."""
    table = grid(rows, cases_of(rows), lambda row, case: row.cell(case, metric))
    for rival in rivals:
        table[0].append("Over the best peer" if rival == "best" else f"Over {rival}")
        for line, row in zip(table[1:], rows, strict=True):
            ratio = figures.times(row.speedup(rival, metric))
            line.append(
                f"{ratio} ({row.best_peer(metric)})" if ratio and rival == "best" else ratio
            )
    return table


def throughput(row: Result, case: str) -> str:
    wall, p99 = row.median(case, "wall_ns"), row.median(case, "p99_ns")
    if wall is None:
        return row.cell(case, "wall_ns")
    rate = f"{1e6 / wall:.1f}k/s ±{row.spread(case, 'wall_ns'):.0%}"
    return f"{rate}, p99 {figures.quantity(p99, 'p99_ns')}"


def overhead(row: Result) -> Table:
    def change(case: str, metric: str) -> str:
        ratio = row.speedup(case, metric)
        return f"{ratio - 1:+.1%}" if ratio and case != "pyloop" else ""

    return [["uvicorn row", "CPU", "Change", "Wall", "Change"]] + [
        [case, *(write(case, metric) for metric in CLOCKS for write in (row.cell, change))]
        for case in row.outcomes
    ]


def losses(rows: list[Result]) -> Table:
    """Every measure on which a peer's median is below pyloop's."""
    table = [["Row", "Measure", "Best peer", "pyloop costs", "Beyond the spread"]]
    for row in rows:
        for metric, label in (CLOCKS | {"bytes": "memory"}).items():
            ratio, peer = row.speedup("best", metric), row.best_peer(metric)
            if ratio and ratio < 1:
                excess = 1 / ratio - 1
                beyond = excess > row.spread(peer, metric) + row.spread("pyloop", metric)
                table.append([row.name, label, peer, f"{excess:+.1%}", "yes" if beyond else "no"])
    return table


def failures(rows: list[Result]) -> Table:
    affected: dict[tuple[str, str, str], list[str]] = {}
    for row in rows:
        for case, outcome in row.outcomes.items():
            if "status" in outcome:
                affected.setdefault((case, outcome["status"], outcome["why"]), []).append(row.name)
    table = [["Case", "Outcome", "Reason", "Rows"]]
    for failure, names in affected.items():
        everywhere = len(names) > 1 and len(names) == sum(failure[0] in r.outcomes for r in rows)
        table.append([*failure, "all" if everywhere else ", ".join(names)])
    return table


def tables(results: list[Result]) -> Iterator[tuple[str, Table]]:
    def group(name: str) -> list[Result]:
        return [result for result in results if result.group == name]

    core, applications = figures.headline(results), group("Applications")
    for metric, clock in CLOCKS.items():
        yield f"The loop's API: {clock} time", costs(core, metric, "uvloop", "best")
    yield "Applications: throughput", grid(applications, cases_of(applications), throughput)
    yield "Applications: CPU time", costs(applications, "cpu_ns", "uvloop", "best")
    yield "Scale: CPU time", costs(group("Scale"), "cpu_ns", "uvloop")
    yield "Variants: CPU time", costs(group("Variants"), "cpu_ns", "uvloop", "best")
    yield "Memory for an idle connection", costs(group("Memory"), "bytes", "uvloop")
    yield "Import time", costs(group("Import"), "wall_ns", "uvloop")
    for row in group("Overhead"):
        yield "The cost of observing", overhead(row)
    for metric, clock in CLOCKS.items():
        yield f"Small files: {clock} time", costs(group("Files"), metric, "aiofiles on uvloop")
    for metric, clock in CLOCKS.items():
        yield f"Beside Node: {clock} time", costs(group("Node style"), metric, "Node")
    yield "Where a peer is ahead", losses(results)
    yield "What could not be measured", failures(results)


def floor_note(results: list[Result]) -> Iterator[str]:
    for row in results:
        if row.name == "tcp_echo" and (ratio := row.speedup(FLOOR, "cpu_ns")):
            yield f"On TCP echo, pyloop's CPU time is {1 / ratio:.0%} of the C epoll server's."


def setting(saved: dict[str, Any]) -> Iterator[str]:
    yield "### Hardware and versions"
    rounds = ["Runs", f"{saved['rounds']} rounds of {saved['seconds']} s"]
    yield markdown([["Machine", ""], *map(list, saved["machine"].items()), rounds])
    pins = Path(__file__).with_name("requirements.txt").read_text()
    peers = dict.fromkeys(package for peer in PEERS for package in LOOPS[peer].packages)
    names = ["python", "libc", "openssl", *peers, *re.findall(r"^(\S+)==", pins, re.MULTILINE)]
    runs = saved["runs"]
    lines = [[name, *(run["versions"].get(name, "") for run in runs.values())] for name in names]
    yield markdown([["Software", *(f"Python {version}" for version in runs)], *lines])


def blocks(saved: dict[str, Any], runs: dict[str, list[Result]], chart_name: str) -> Iterator[str]:
    for version, results in runs.items():
        yield f"**Python {version}**, geometric means:"
        yield markdown(figures.means_table(results))
        yield from floor_note(results)
    yield f"![pyloop's speed-up on each row]({chart_name})"
    for version, results in runs.items():
        yield f"### Python {version}"
        for title, table in tables(results):
            if len(table) > 1:
                yield f"#### {title}"
                yield markdown(table)
    yield "### Shapes"
    shapes = [[r.name, r.group, figures.describe_shape(r.shape)] for r in next(iter(runs.values()))]
    yield markdown([["Row", "Group", "Parameters"], *shapes])
    yield from setting(saved)


def write(saved: dict[str, Any], page: Path) -> None:
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} needs {BEGIN} and then {END}")
    runs = {key: [Result(**row) for row in run["rows"]] for key, run in saved["runs"].items()}
    picture = page.with_suffix(".svg")
    picture.write_text(chart.draw({key: figures.headline(rows) for key, rows in runs.items()}))
    body = "\n\n".join(blocks(saved, runs, picture.name))
    page.write_text(f"{before}{BEGIN}\n\n{body}\n\n{END}{after}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", type=Path, help="from python -m benchmarks --json")
    parser.add_argument("--page", type=Path, default=tools.ROOT / "docs" / "performance.md")
    options = parser.parse_args()
    try:
        write(json.loads(options.results.read_text()), options.page)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
