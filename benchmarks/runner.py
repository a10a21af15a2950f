"""Measures one row: a process for each case, taking turns."""

import json
import os
import select
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from . import services, tools
from .catalogue import Row, Shape

# {"samples": [...]}, or {"status": ..., "why": ...} for a case that could not be measured.
Outcome = dict[str, Any]

# Processes differ, by memory layout and where threads land, and the spread has to show it.
RUNS_PER_PROCESS = 3


class CaseFailed(Exception):
    """Its arguments are the status and the reason."""


class Worker:
    """A process that runs `benchmarks.worker.serve`."""

    def __init__(self, python: Path, patience_s: float) -> None:
        self.patience_s = patience_s
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, "-c", "from benchmarks.worker import serve; serve()"],
            cwd=tools.ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
            process_group=0,
        )

    def send(self, *request: object) -> None:
        with suppress(BrokenPipeError):  # receive() reports how it died
            self.process.stdin.write(json.dumps(request).encode() + b"\n")

    def receive(self) -> Any:
        if not select.select([self.process.stdout], [], [], self.patience_s)[0]:
            raise CaseFailed("hung", f"no result in {self.patience_s:.0f} s")
        line = self.process.stdout.readline()
        if not line:
            code = self.process.wait()
            self.log.seek(0)
            last_words = self.log.read().strip().rpartition("\n")[2]
            raise CaseFailed("crashed", f"exit status {code} {last_words}".strip())
        reply = json.loads(line)
        if "status" in reply:
            raise CaseFailed(reply["status"], reply["why"])
        return reply["value"]

    def ask(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()

    def close(self) -> None:
        """Ends the worker and whatever it started."""
        if not self.log.closed:
            with self.log, self.process, suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


class Contest:
    """The cases of a row on one interpreter."""

    def __init__(self, python: Path, row: Row, shape: Shape, seconds: float) -> None:
        self.python, self.row, self.shape, self.seconds = python, row, shape, seconds
        self.outcomes: dict[str, Outcome] = {}
        self.workers: dict[str, Worker] = {}

    def measure(self, names: list[str], rounds: int) -> dict[str, Outcome]:
        self.outcomes = {name: {"samples": []} for name in names}
        rounds = max(1, round(rounds * self.row.effort))
        try:
            with services.started(self.row.service) as address:
                step = 1 if self.row.one_shot else RUNS_PER_PROCESS
                for first in range(0, rounds, step):
                    self._take_turns(self.shape | address, range(rounds)[first : first + step])
        except services.ServiceError as error:
            return {name: {"status": "no server", "why": str(error)} for name in names}
        return self.outcomes

    def _take_turns(self, shape: Shape, turns: range) -> None:
        with ExitStack() as stack:
            for name in self._standing():
                worker = Worker(self.python, self.row.patience_s + 3 * self.seconds)
                stack.callback(worker.close)
                worker.send("start", self.row.name, name, shape)
                self.workers[name] = worker
            for name in self._standing():
                self._ask(name)
            ops = {name: self._ask(name, "calibrate", self.seconds) for name in self._standing()}
            for turn in turns:
                names = self._standing()
                first = turn % max(1, len(names))
                for name in names[first:] + names[:first]:
                    if sample := self._ask(name, "run", ops[name]):
                        self.outcomes[name]["samples"].append(sample)

    def _standing(self) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if "samples" in outcome]

    def _ask(self, name: str, *request: object) -> Any:
        """A worker's answer. One that fails loses its samples and its later turns."""
        worker = self.workers[name]
        try:
            return worker.ask(*request) if request else worker.receive()
        except CaseFailed as failure:
            self.outcomes[name] = dict(zip(("status", "why"), failure.args, strict=True))
            worker.close()
            return None
