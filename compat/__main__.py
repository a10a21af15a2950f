"""Run suites on stock asyncio and on pyloop, and compare them test by test.

Whatever passes on asyncio must pass on pyloop. The asyncio half is kept for the next run.
"""

import argparse
import hashlib
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from compat import loopback
from compat.suites import HERE, SUITES, Suite, fetch, install

RETRIES = 2  # several of these suites race against real time


@dataclass
class Result:
    outcome: str = "unfinished"
    loops: set[str] = field(default_factory=set)


def read_report(path: Path) -> dict[str, Result]:
    results: dict[str, Result] = {}
    for line in path.read_text().splitlines():
        test, phase, outcome, loops = json.loads(line)
        result = results.setdefault(test, Result())
        result.loops.update(loops)
        if result.outcome != "failed" and (phase == "call" or outcome != "passed"):
            result.outcome = outcome
    return results


class Runner:
    def __init__(self, suite: Suite, directory: Path) -> None:
        self.suite = suite
        self.home = directory / suite.name
        self.home.mkdir(parents=True, exist_ok=True)
        self.python = install(suite, self.home)
        self.source = fetch(suite, self.home, self.python)

    def run(self, loop: str, label: str, only: list[str]) -> Path:
        """Run the suite, or only some tests; return the report, which has a log beside it."""
        report, log = self.home / f"{label}.jsonl", self.home / f"{label}.log"
        report.write_text("")
        environment = {
            **{key: value for key, value in os.environ.items() if "proxy" not in key.lower()},
            **self.suite.environment,
            "PYTHONPATH": str(HERE.parent),
            "COMPAT_LOOP": loop,
            "COMPAT_REPORT": str(report),
            "COMPAT_ONLY": json.dumps(only),
        }
        tests = sorted({test.partition("::")[0] for test in only}) or self.suite.tests
        # One xdist worker, so that a crash costs one test and not the rest of the run.
        pytest = ["-m", "pytest", "-pcompat.plugin", "-pno:cacheprovider", "-oaddopts=", "-n1"]
        options = [
            "--max-worker-restart=50",
            "--timeout=60",
            "--tb=short",
            "-qrfE",
            "--durations=5",
            "--rootdir=.",
        ]
        with log.open("w") as output:
            status = subprocess.run(
                [
                    *loopback.isolation(),
                    self.python,
                    *pytest,
                    *options,
                    *self.suite.options,
                    *tests,
                ],
                cwd=self.source,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            ).returncode
        if status not in (0, 1):
            sys.exit(f"{self.suite.name}: pytest ended with status {status}; see {log}")
        return report

    def baseline(self) -> dict[str, Result]:
        inputs = [self.suite.requirements, HERE / "plugin.py", HERE / "loopback.py"]
        if self.suite.local:
            inputs += sorted(HERE.glob("clients/*.py"))
        key = hashlib.sha256(f"{sys.version}{self.suite}".encode())
        for path in inputs:
            key.update(path.read_bytes())
        kept = self.home / f"baseline-{key.hexdigest()[:12]}.jsonl"
        if not kept.exists():
            self.run("asyncio", "asyncio", []).rename(kept)
        return read_report(kept)


def summarise(name: str, loop: str, results: dict[str, Result]) -> None:
    counts = Counter(result.outcome for result in results.values())
    figures = ", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped"))
    used = sum(loop in result.loops for result in results.values())
    print(f"{name} on {loop}: {figures}; {used} tests made such a loop", flush=True)


def compare(runner: Runner, stock: dict[str, Result]) -> bool:
    """Run on pyloop, print what differs, and say whether all is well."""
    name = runner.suite.name
    ours = read_report(runner.run("pyloop", "pyloop", []))

    passing = [test for test, result in stock.items() if result.outcome == "passed"]
    for test, reason in runner.suite.exceptions.items():
        print(f"EXPECTED {test}: {reason}")
        passing.remove(test)

    def worse() -> list[str]:
        return [test for test in passing if ours.get(test, Result()).outcome != "passed"]

    for attempt in range(1, RETRIES + 1):
        if 0 < len(again := worse()) <= 200:
            ours |= read_report(runner.run("pyloop", f"pyloop-retry{attempt}", again))
            for test in sorted(set(again) - set(worse())):
                print(f"FLAKY {test}: passed on retry {attempt}")

    problems = [f"FAIL {test}" for test in worse()]
    problems += [f"STOCK LOOP {test}" for test, result in ours.items() if "asyncio" in result.loops]
    if not any("pyloop" in result.loops for result in ours.values()):
        problems.append("No test made a pyloop loop")
    if runner.suite.local:  # our own tests must pass, whatever asyncio does
        problems += [f"NOT PASSED {test}" for test, r in stock.items() if r.outcome != "passed"]
    summarise(name, "pyloop", ours)
    if problems:
        print(*problems, f"The logs are in {runner.home}", sep="\n", flush=True)
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m compat", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--dir", type=Path, default=Path("build/compat"), help="where to work")
    parser.add_argument("--baseline", action="store_true", help="run the asyncio half only")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    if not loopback.isolation():
        print("No network namespace is allowed here; an audit hook keeps the tests on loopback.")
    # A background job ignores SIGINT and so would its children, but some tests need it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    well = True
    for name in args.suites or SUITES:
        runner = Runner(SUITES[name], args.dir.resolve())
        stock = runner.baseline()
        summarise(name, "asyncio", stock)
        if not args.baseline:
            well &= compare(runner, stock)
    return 0 if well else 1


if __name__ == "__main__":
    sys.exit(main())
