"""Memory, and the time to import."""

import asyncio
import ctypes
import gc
import os
import resource
import subprocess
import sys
from pathlib import Path

from ..trial import Trial
from .network import Echo, echo_load, listen, port_of

TIME_IMPORT = """
import asyncio, sys, time
cpu, wall = time.process_time_ns(), time.perf_counter_ns()
exec(sys.argv[1])
print(time.process_time_ns() - cpu, time.perf_counter_ns() - wall)
"""


async def _resident_bytes() -> int:
    await asyncio.sleep(0.02)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


async def idle_connections(trial: Trial, connections: int, size: int, tls: bool = False) -> None:
    """Resident memory for each connection that has echoed one message. Needs a fresh process."""
    transport = "tls" if tls else "tcp"
    with port_of(await listen(Echo, tls)) as port:
        # The first few pay for what the loop allocates only once.
        async with echo_load(port, 10, size, transport).connected():
            before = await _resident_bytes()
            async with echo_load(port, connections, size, transport).connected():
                grown = await _resident_bytes() - before
    trial.sample.update(ops=connections, bytes=grown / connections)


def import_time(trial: Trial, statement: str) -> None:
    """What an import adds to a new interpreter that has imported asyncio."""
    # The first import caches bytecode, as installing a package does.
    command = [sys.executable, "-c", TIME_IMPORT, statement]
    subprocess.check_output(command, env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""})
    printed = subprocess.check_output(command)
    trial.record(1, *map(int, printed.split()))
