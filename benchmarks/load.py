"""Drives a server with native/load.c, from the loop that the server runs on."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from subprocess import PIPE, STDOUT, Popen

from . import tools
from .trial import Trial, WrongResult, own_cpu_ns


@dataclass(frozen=True)
class Load:
    """What each connection sends and must get back."""

    port: int
    connections: int
    request: bytes
    reply: bytes
    transport: str = "tcp"
    framing: str = "raw"
    upgrade: bytes = b""
    ops_per_exchange: int = 1

    @asynccontextmanager
    async def connected(self, exchanges: int = 1) -> AsyncIterator[Popen[bytes]]:
        """Every connection is open, has made one exchange, and is idle."""
        with tools.files_holding(self.request, self.reply, self.upgrade) as files:
            shape = self.transport, self.framing, self.port, self.connections, exchanges
            command = [tools.BUILT / "load", *shape, *files]
            with tools.running(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, bufsize=0) as load:
                await _await_word(load, b"ready")
                yield load

    async def measure(self, trial: Trial, cpu_ns: Callable[[], int] = own_cpu_ns) -> None:
        exchanges = max(trial.batches(self.ops_per_exchange), 3 * self.connections)
        async with self.connected(exchanges) as load:
            with trial.timed(exchanges * self.ops_per_exchange, cpu_ns):
                load.stdin.write(b"\n")
                await _await_word(load, b"done")
            trial.sample["p99_ns"] = int(load.stdout.readline())


async def _await_word(load: Popen[bytes], word: bytes) -> None:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(load.stdout.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(load.stdout.fileno())
        os.set_blocking(load.stdout.fileno(), True)  # libuv changes it
    line = load.stdout.readline().strip()
    if line != word:
        raise WrongResult(line.decode() or "the load generator died")
