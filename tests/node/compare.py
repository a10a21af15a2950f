"""Runs programs on Node and on pyloop, and compares their logs."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import combinations_with_replacement
from pathlib import Path
from tempfile import NamedTemporaryFile

from .programs import Oracle

HERE = Path(__file__).parent
NODE = os.environ.get("NODE", "node")
# The tasks that follow a garbage collection can give Node's loop one more iteration, in which
# unreferenced work runs. A batch fits in this much space without one.
WITHOUT_GC = ["--min-semi-space-size=256", "--max-semi-space-size=256", "--no-memory-reducer"]
ON_NODE = [NODE, *WITHOUT_GC, HERE / "interpreter.js"]
ON_PYLOOP = [sys.executable, HERE / "interpreter.py"]


def node_versions():
    return json.loads(subprocess.check_output([NODE, "-p", "JSON.stringify(process.versions)"]))


def installed_oracle():
    return Oracle.for_libuv(tuple(map(int, node_versions()["uv"].split(".")[:2])))


def logs_of(command, programs):
    path = os.pathsep.join(filter(None, [str(HERE.parent.parent), os.environ.get("PYTHONPATH")]))
    with NamedTemporaryFile("r") as output:
        subprocess.run(
            [*command, output.name],
            input=json.dumps([asdict(program) for program in programs]),
            env={**os.environ, "PYTHONPATH": path},
            text=True,
            check=True,
            timeout=60 + len(programs),
        )
        return [json.loads(line) for line in output]


def run_on_both(batches, jobs):
    """Yield (program, Node's log, pyloop's log). A batch shares a process, which mostly sleeps."""
    with ThreadPoolExecutor(jobs) as pool:
        runs = [
            (batch, pool.submit(logs_of, ON_NODE, batch), pool.submit(logs_of, ON_PYLOOP, batch))
            for batch in batches
        ]
        for batch, node, ours in runs:
            yield from zip(batch, node.result(), ours.result(), strict=True)


def agree(program, first, second):
    """Whether two logs have the same lines, with every pair in one order unless declared a race."""
    letters = sorted({line[0] for line in first + second})
    fixed = [a + b for a, b in combinations_with_replacement(letters, 2)]
    return all(
        [line for line in first if line[0] in pair] == [line for line in second if line[0] in pair]
        for pair in fixed
        if pair not in program.races
    )


def describe(program, node, ours):
    lines = [program.name, f"node:   {node}", f"pyloop: {ours}", json.dumps(asdict(program))]
    return "\n  ".join(lines)
