"""Node's scheduling calls, on pyloop and on Node. node_style.js holds the same programs."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from ..trial import Trial, expect

NODE = os.environ.get("BENCH_NODE", "node")


def _waves(schedule: Callable[[Callable[[], None]], object], batch: int, total: int) -> list[int]:
    """Schedules a batch; the last callback of each schedules the next."""
    ran, count = [], 0

    def wave() -> None:
        for _ in range(batch):
            schedule(callback)

    def callback() -> None:
        nonlocal count
        count += 1
        if count >= total:
            ran.append(count)
        elif count % batch == 0:
            wave()

    wave()
    return ran


def _chains(promise: type, batch: int, total: int) -> list[int]:
    """Builds a chain of `batch` handlers; its end builds the next."""
    ran = []

    def increment(count: int) -> int:
        return count + 1

    def chain(count: int) -> None:
        if count >= total:
            ran.append(count)
            return
        link = promise.resolve(count)
        for _ in range(batch):
            link = link.then(increment)
        link.then(chain)

    chain(0)
    return ran


def on_pyloop(trial: Trial, call: str, batch: int) -> None:
    import pyloop

    total = trial.batches(batch) * batch
    program = _chains if call == "Promise" else _waves
    with trial.timed(total):
        ran = pyloop.run_script(program, getattr(pyloop, call), batch, total)
    expect(ran, [total])


def on_node(trial: Trial, call: str, batch: int) -> None:
    total = trial.batches(batch) * batch
    command = [NODE, Path(__file__).with_suffix(".js"), call, str(batch), str(total)]
    count, cpu_ns, wall_ns = map(int, subprocess.check_output(command).split())
    expect(count, total)
    trial.record(total, cpu_ns, wall_ns)
