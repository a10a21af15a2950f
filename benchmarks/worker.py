"""Runs one case of one row in this process: for the suite, or alone under a profiler."""

import argparse
import asyncio
import inspect
import json
import os
import resource
import sys
import traceback
from importlib import import_module
from typing import Any

from . import loops, services, tools
from .catalogue import ROWS, Row, Shape, reshape
from .trial import Sample, Trial, WrongResult


class Bench:
    """A workload, with the loop that it runs on."""

    def __init__(self, row: Row, case_name: str, shape: Shape) -> None:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        if row.pinned:
            os.sched_setaffinity(0, tools.NEAR_CORES)
        # Until it has freed a large block, glibc maps every large read buffer anew.
        bytearray(16 << 20)

        case = row.cases[case_name]
        module, function = case.workload.split(".")
        self.workload = getattr(import_module(f"{__package__}.rows.{module}"), function)
        self.row, self.arguments = row, case.arguments | shape
        self.trial = Trial(0)
        self.errors: list[str] = []
        if inspect.iscoroutinefunction(self.workload):
            self.loop = loops.new_event_loop(case.loop or "asyncio")
            self.loop.set_exception_handler(self.on_error)
            asyncio.set_event_loop(self.loop)

    def on_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        # After the timed part the load generator resets its connections, and some loops say so.
        if self.trial.timing:
            self.errors.append(f"{context['message']}: {context.get('exception')!r}")
        loop.default_exception_handler(context)

    def run(self, ops: int) -> Sample:
        self.trial = trial = Trial(ops)
        work = self.workload(trial, **self.arguments)
        if work is not None:
            self.loop.run_until_complete(self.settled(work))
        if self.errors:
            raise RuntimeError(self.errors[0])
        return trial.sample

    @staticmethod
    async def settled(work: Any) -> None:
        await work
        await asyncio.sleep(0.002)  # connections close now, and not in the next run

    def calibrate(self, seconds: float) -> int:
        """Warms up, and returns how many operations take about `seconds`."""
        ops = 1
        if not self.row.one_shot:
            self.run(ops)  # the first run pays for imports, and would make the rest far too short
        while not self.row.one_shot:
            sample = self.run(ops)
            fitting = max(1, round(seconds * 1e9 / sample["wall_ns"]))
            if fitting <= 4 * sample["ops"] or sample["ops"] < ops / 2:
                return fitting
            ops = min(fitting // 3, 1000 * int(sample["ops"]))
        return ops


def serve() -> None:
    """Answers each line of JSON from the runner with one line, until something fails."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        for line in sys.stdin:
            match json.loads(line):
                case ["start", row, case_name, shape]:
                    bench, value = Bench(ROWS[row], case_name, shape), None
                case ["calibrate", seconds]:
                    value = bench.calibrate(seconds)
                case ["run", ops]:
                    value = bench.run(ops)
            print(json.dumps({"value": value}), file=replies)
    except Exception as error:
        kinds = {WrongResult: "wrong", NotImplementedError: "unsupported"}
        reason = traceback.format_exception_only(error)[-1].strip()
        print(json.dumps({"status": kinds.get(type(error), "error"), "why": reason}), file=replies)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.worker", description=__doc__)
    parser.add_argument("row", choices=ROWS, metavar="ROW")
    parser.add_argument("case", nargs="?", default="pyloop", help="a loop, or another column")
    parser.add_argument("--seconds", type=float, default=3, help="how long to run")
    parser.add_argument("--ops", type=int, help="run this many operations, with no warm-up")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    row = ROWS[options.row]
    if options.case not in row.cases:
        parser.error(f"{row.name} has these cases: {', '.join(row.cases)}")
    try:
        shape = reshape([row], options.set)[row.name]
    except ValueError as error:
        parser.error(str(error))
    tools.build()
    with services.started(row.service) as address:
        bench = Bench(row, options.case, shape | address)
        ops = options.ops or round(bench.calibrate(0.1) * options.seconds / 0.1)
        print(json.dumps(bench.run(ops)))


if __name__ == "__main__":
    main()
