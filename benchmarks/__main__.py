"""Measures this checkout's in-place build of pyloop beside its peers."""

import argparse
import json
import re
import sys
import time
from dataclasses import asdict
from pathlib import Path

from . import environments, figures, loops, machine, tools
from .catalogue import AIMS, ROWS, Row, Shape, reshape
from .figures import Result
from .runner import Contest


def parse() -> tuple[argparse.Namespace, dict[str, Shape]]:
    """The options, and the shape of each chosen row."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", default="core", metavar="REGEX", help="rows or groups; or 'core', or 'all'")
    add("--loops", default=",".join(loops.LOOPS), help="default: %(default)s")
    add("--python", default="{}.{}".format(*sys.version_info), help="versions, as in 3.11,3.14")
    add("--rounds", type=int, default=9, help="timed runs of each case (default: %(default)s)")
    add("--seconds", type=float, default=0.15, help="the length of a run (default: %(default)s)")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change rows' shape")
    add("--envs", type=Path, default=environments.DIRECTORY, help="holds bench-3.11 and so on")
    add("--here", action="store_true", help="use this interpreter and its packages, not --envs")
    add("--json", type=Path, metavar="FILE", help="save every sample, for benchmarks.report")
    add("--list", action="store_true", help="show the chosen rows and their parameters")
    options = parser.parse_args()
    options.loops = options.loops.split(",")
    try:
        if unknown := set(options.loops) - set(loops.LOOPS):
            raise ValueError(f"unknown loops: {', '.join(sorted(unknown))}")
        if options.rounds < 1 or options.seconds <= 0:
            raise ValueError("--rounds and --seconds must be above zero")
        rows = [row for row in ROWS.values() if is_chosen(row, options.rows)]
        if not rows:
            raise ValueError(f"no row matches {options.rows!r}; see --rows all --list")
        return options, reshape(rows, options.set)
    except (ValueError, re.error) as error:
        parser.error(str(error))


def is_chosen(row: Row, pattern: str) -> bool:
    labels = [row.name, row.group, "all", *(["core"] if row.group in AIMS else [])]
    return bool(re.search(pattern, row.name)) or any(re.fullmatch(pattern, x) for x in labels)


def show(result: Result) -> None:
    print(f"{result.name}  {figures.describe_shape(result.shape)}")
    for case, outcome in result.outcomes.items():
        if "samples" not in outcome:
            print(f"  {case:20} {outcome['status']}: {outcome['why']}")
            continue
        line = f"  {case:20}"
        for metric in "cpu_ns", "wall_ns", "p99_ns", "bytes":
            if result.values(case, metric):
                ratio = "" if case == "pyloop" else figures.times(result.speedup(case, metric))
                line += f" {metric.removesuffix('_ns')} {result.cell(case, metric):>13} {ratio:7}"
        print(line.rstrip())
    sys.stdout.flush()


def measure(
    options: argparse.Namespace, shapes: dict[str, Shape], version: str, python: Path
) -> dict[str, object]:
    started, installed = time.monotonic(), environments.versions_in(python)
    print(f"Python {installed['python']}. A ratio is that case's cost over pyloop's.")
    chosen = [loop for loop in options.loops if loops.exists_for(loop, version)]
    missing = {
        loop: {"status": "not installed", "why": environments.why_missing(python, package)}
        for loop in chosen
        for package in loops.LOOPS[loop].packages
        if package not in installed
    }
    results = []
    for name, shape in shapes.items():
        row = ROWS[name]
        cases = {key: case.loop for key, case in row.cases.items() if case.loop in [None, *chosen]}
        runnable = [key for key, loop in cases.items() if loop not in missing]
        measured = Contest(python, row, shape, options.seconds).measure(runnable, options.rounds)
        outcomes = {key: missing.get(loop) or measured[key] for key, loop in cases.items()}
        results.append(Result(name, row.group, shape, outcomes))
        show(results[-1])
    if len(means := figures.means_table(results)) > 1:
        print()
        for group, *cells in means:
            print(f"{group:14}" + "".join(f"  {cell:>15}" for cell in cells))
    print(f"\nPython {version} took {time.monotonic() - started:.0f} s.\n")
    return {"versions": installed, "rows": [asdict(result) for result in results]}


def main() -> int:
    options, shapes = parse()
    if options.list:
        for name, shape in shapes.items():
            print(f"{ROWS[name].group:13} {name:25} {figures.describe_shape(shape)}")
        return 0
    pythons = {
        version: Path(sys.executable)
        if options.here
        else environments.python_of(options.envs, version)
        for version in options.python.split(",")
    }
    for version, python in pythons.items():
        if not python.exists():
            sys.exit(f"{python} is missing. Make it: python -m benchmarks.environments {version}")
    tools.build()
    runs = {version: measure(options, shapes, version, path) for version, path in pythons.items()}
    if options.json:
        method = {"rounds": options.rounds, "seconds": options.seconds}
        options.json.write_text(json.dumps({"machine": machine.describe(), **method, "runs": runs}))
    return any(
        "status" in outcome and ROWS[row["name"]].cases[case].loop == "pyloop"
        for run in runs.values()
        for row in run["rows"]
        for case, outcome in row["outcomes"].items()
    )


if __name__ == "__main__":
    sys.exit(main())
