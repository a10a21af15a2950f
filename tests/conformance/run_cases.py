"""Run event-loop cases, each in a process of its own.

usage: python run_cases.py MODULE [case names or file stems]

MODULE.new_event_loop is the loop factory. A case passes when it returns and
its interpreter then exits cleanly. Skipped cases are listed on stderr and
count as neither passed nor failed.
"""

import ast
import faulthandler
import importlib
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CASES = Path(__file__).resolve().parent / "cases"
TIMEOUT = 30
JOBS = 2


def discover():
    """Map each case name to the file that defines it."""
    cases = {}
    for path in sorted(CASES.glob("[!_]*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and node.name.startswith("case_"):
                if node.name in cases:
                    sys.exit(f"duplicate case: {node.name}")
                cases[node.name] = path
    return cases


def child(module, path, name, verdict):
    """Run one case in this process and write its outcome to the verdict file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable()
    path = Path(path)
    sys.path.insert(0, str(path.parent))
    try:
        new_loop = importlib.import_module(module).new_event_loop
        getattr(importlib.import_module(path.stem), name)(new_loop)
        outcome = "pass"
    except unittest.SkipTest as exc:
        outcome = f"skip {exc}"
    except BaseException as exc:
        frames = traceback.extract_tb(exc.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
        where = path.name + "".join(lines[-1:])
        outcome = f"fail {type(exc).__name__}: {str(exc)[:200]} ({where})"
    Path(verdict).write_text(" ".join(outcome.split()))


def run_case(module, path, name):
    """Return (status, detail), where status is pass, skip or fail."""
    with tempfile.TemporaryDirectory() as scratch:
        verdict, log = Path(scratch, "verdict"), Path(scratch, "log")
        env = dict(os.environ, TMPDIR=scratch)
        env.pop("PYTHONOPTIMIZE", None)  # the cases rely on assert
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, __file__, "--child", module, path, name, verdict],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )
        watchdog = threading.Timer(TIMEOUT, os.killpg, (process.pid, signal.SIGKILL))
        watchdog.start()
        code = process.wait()  # with a timeout, wait() polls and is slow to notice
        watchdog.cancel()
        watchdog.join()
        if code == -signal.SIGKILL:
            return "fail", f"timed out after {TIMEOUT} s"
        if code < 0:
            return "fail", f"crashed: {signal.strsignal(-code)}"
        if code or not verdict.exists():
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            return "fail", f"exited with status {code}: {last[:200]}"
        status, _, detail = verdict.read_text().partition(" ")
        return status, detail


def main(module, *wanted):
    importlib.import_module(module)  # fail once, not once per case
    cases = discover()
    if unknown := set(wanted) - set(cases) - {path.stem for path in cases.values()}:
        sys.exit(f"no such case: {' '.join(sorted(unknown))}")
    names = [name for name in cases if not wanted or {name, cases[name].stem} & set(wanted)]
    counts = {"pass": 0, "skip": 0, "fail": 0}
    with ThreadPoolExecutor(JOBS) as pool:
        results = pool.map(lambda name: run_case(module, cases[name], name), names)
        for name, (status, detail) in zip(names, results, strict=True):
            counts[status] += 1
            if status == "fail":
                print(f"FAIL {name}: {detail}", flush=True)
            elif status == "skip":
                print(f"SKIP {name}: {detail}", file=sys.stderr, flush=True)
    print(f"{counts['pass']} passed, {counts['fail']} failed, {counts['skip']} skipped")
    return 1 if counts["fail"] else 0


if __name__ == "__main__":
    sys.path.append(os.getcwd())  # MODULE may be built in place
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    elif len(sys.argv) < 2:
        sys.exit(__doc__)
    else:
        sys.exit(main(*sys.argv[1:]))
