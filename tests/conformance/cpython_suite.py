"""Run the behavioural part of CPython's asyncio tests against MODULE.new_event_loop.

Each test runs in a forked process, so a crash or a hang costs that test only. A test
passes only if it got its loops from MODULE; tests that did not, and the EXCLUDED
ones, are reported as skipped. Needs an interpreter that ships the `test` package.
"""

import argparse
import asyncio
import faulthandler
import gc
import importlib
import os
import re
import select
import signal
import sys
import tempfile
import time
import traceback
import unittest
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any, NamedTuple

Factory = Callable[[], asyncio.AbstractEventLoop]
Outcome = tuple[str, str]  # "passed", "failed" or "skipped", and why
JOBS = 2

# Module -> pattern for its classes. Where CPython repeats the same tests for each
# selector or child watcher, one copy is taken.
WHOLE = [
    *("ssl", "streams", "server", "buffered_proto", "context", "locks", "queues", "taskgroups"),
    *("timeouts", "waitfor", "threads", "futures2", "runners"),
    *["eager_task_factory"] * (sys.version_info >= (3, 12)),
]
SUITES = {
    "sslproto": "SelectorStartTLSTests",
    "subprocess": "SubprocessThreadedWatcherTests|GenericWatcherTests",
    **dict.fromkeys(["events", "sock_lowlevel", "sendfile"], "SelectEventLoopTests"),
    **dict.fromkeys(WHOLE, "(?!.*Proactor).*"),
}

# Only tests that leave loopback or depend on how the standard loop works inside.
EXCLUDED = {
    "test_create_server_multiple_hosts_ipv4": "binds 1.2.3.4 unless base_events.socket is used",
    "test_create_server_multiple_hosts_ipv6": "binds ::2 unless base_events.socket is used",
    "test_internal_fds": "reads the selector loop's _internal_fds, _ssock and _csock",
    "test_timeout_rounding": "wraps loop._run_once and reads loop._selector",
    "test_sendfile_force_unsupported_native": "needs its mock of loop._sendfile_native called",
    "test_sendfile_no_fallback_for_fallback_transport": "mocks transport._sendfile_compatible",
}


class Job(NamedTuple):
    name: str
    pid: int
    log: Path
    deadline: float


def collect() -> Iterator[tuple[str, unittest.TestCase]]:
    for suite, classes in SUITES.items():
        module = importlib.import_module(f"test.test_asyncio.test_{suite}")
        groups: Any = unittest.defaultTestLoader.loadTestsFromModule(module)
        tests = [t for group in groups for t in group if re.fullmatch(classes, type(t).__name__)]
        if not tests:
            raise LookupError(f"test_{suite} has no class matching {classes}")
        for test in tests:
            yield test.id().removeprefix("test.test_asyncio."), test


def close_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Stand in for the fixture of this name, which reads loop._default_executor."""
    if not loop.is_closed():
        loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()


def record_asyncgen_shutdown(loop: Any) -> Any:
    """Keep the flag that test_runners checks on every loop after each test."""
    shutdown = loop.shutdown_asyncgens

    async def recording() -> None:
        await shutdown()
        loop.shutdown_ag_run = True

    loop.shutdown_ag_run, loop.shutdown_asyncgens = False, recording
    return loop


def run_test(test: Any, factory: Factory) -> Outcome:
    """Run one test on the factory's loops. Patches asyncio for good: fork first."""
    calls = 0
    standard: list[object] = []
    standard_init = asyncio.BaseEventLoop.__init__

    def recording_init(self: asyncio.BaseEventLoop) -> None:
        standard.append(self)
        standard_init(self)

    def new_loop() -> asyncio.AbstractEventLoop:
        nonlocal calls
        calls += 1
        loop = factory()
        if loop in standard:  # MODULE may well build on the standard loop
            standard.remove(loop)
        return loop

    policy: Any = asyncio.get_event_loop_policy()
    policy.new_event_loop = test.create_event_loop = test.new_loop = new_loop
    if type(test).__module__.endswith(".test_runners"):
        test.new_loop = lambda: record_asyncgen_shutdown(new_loop())
    test.close_loop = close_loop
    asyncio.set_event_loop(None)  # some tests rely on an earlier one having done this
    asyncio.BaseEventLoop.__init__ = recording_init  # type: ignore[method-assign]

    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    gc.collect()  # a crash in a deallocator belongs to this test
    if problems := [text for _, text in result.errors + result.failures]:
        print(*problems, sep="\n", file=sys.stderr)
        message = re.search(r"\n(\w.*)", problems[0].rpartition('  File "')[2])
        return "failed", message[1] if message else "see -v"
    if result.skipped:
        return "skipped", result.skipped[0][1]
    if standard or not calls:
        return "skipped", "ran on the standard loop" if standard else "never asked for a loop"
    return "passed", ""


def start(name: str, test: unittest.TestCase, factory: Factory, timeout: float) -> tuple[int, Job]:
    """Fork a process group for the test; return the pipe its outcome will arrive on."""
    log = Path(tempfile.mkdtemp(dir=Path.cwd()), "output")
    log.touch()
    reader, writer = os.pipe()
    deadline = time.monotonic() + timeout
    if pid := os.fork():
        os.close(writer)
        with suppress(OSError):  # the child does the same; either may be first
            os.setpgid(pid, pid)
        return reader, Job(name, pid, log, deadline)
    try:
        os.setpgid(0, 0)
        os.chdir(log.parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.enable()
        faulthandler.dump_traceback_later(timeout, exit=True)
        os.write(writer, " ".join(run_test(test, factory)).encode(errors="replace")[:300])
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def finish(reader: int, job: Job, ready: bool) -> Outcome:
    """Read the outcome, if there is one, and end whatever the test left running."""
    message = os.read(reader, 300) if ready else b""
    os.close(reader)
    with suppress(OSError):
        os.killpg(job.pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(job.pid, 0)[1])
    failure = "timed out" if time.monotonic() > job.deadline else f"crashed (exit code {code})"
    status, _, why = message.decode(errors="replace").partition(" ")
    return (status, why) if status else ("failed", failure)


def run_all(factory: Factory, pattern: str, timeout: float) -> Iterator[tuple[str, str, str, str]]:
    """Yield the name, status, reason and output of each test that matches the pattern."""
    waiting = [(name, test) for name, test in collect() if re.search(pattern, name)]
    running: dict[int, Job] = {}
    gc.freeze()  # spares each child from scanning, and so copying, the whole heap
    try:
        while waiting or running:
            while waiting and len(running) < JOBS:
                name, test = waiting.pop(0)
                if reason := EXCLUDED.get(name.rpartition(".")[2]):
                    yield name, "skipped", f"excluded: {reason}", ""
                else:
                    running.update([start(name, test, factory, timeout)])
            ready = select.select(list(running), [], [], 0.1)[0]
            for reader, job in list(running.items()):
                if reader in ready or time.monotonic() > job.deadline + 1:
                    status, why = finish(reader, running.pop(reader), reader in ready)
                    yield job.name, status, why, job.log.read_text(errors="replace")
    finally:
        for reader, job in running.items():
            finish(reader, job, ready=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", metavar="MODULE", help="provides new_event_loop()")
    parser.add_argument("-k", default="", metavar="REGEX", help="run matching tests only")
    parser.add_argument("-v", action="store_true", help="show skips and the output of failures")
    parser.add_argument("--timeout", type=float, default=60, help="seconds per test (default 60)")
    args = parser.parse_args()
    factory: Factory = importlib.import_module(args.module).new_event_loop
    if factory is asyncio.new_event_loop:  # it would ask the policy, which asks the factory
        factory = asyncio.SelectorEventLoop

    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, status, why, output in run_all(factory, args.k, args.timeout):
            counts[status] += 1
            if status == "failed":
                print(f"FAIL {name}: {why}" + (f"\n{output}" if args.v else ""), flush=True)
            elif status == "skipped" and args.v:
                print(f"SKIP {name}: {why}", flush=True)
    print(", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped")))
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
