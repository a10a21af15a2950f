"""A long run of everything at once, in which each byte is checked and nothing may grow.

Two processes take part, both on pyloop with monitoring on: this one has the clients, and its child
the servers. Work comes in bursts, which are fast enough for writes to be held, with rests between.
"""

import argparse
import asyncio
import gzip
import json
import random
import resource
import ssl
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from support import tls_contexts

import pyloop
from faults.gauges import HoldProbe, holdings
from faults.harness import HOST, NOISE, EchoServer, reset_on_close, until, use_child, use_threads
from pyloop import fs, stream, zlib

KINDS = ["protocol"] * 6 + ["streams"] * 2 + ["tls", "net"]
BURST, CHURN, CHECKPOINTS, PATIENCE_SECONDS = 300, 20, 10, 120
SOURCE = Path(__file__).read_bytes()
# How much each may have grown at the end. The default run opens some 30,000 connections meanwhile.
SLACK = {
    "memory_kib": 8192,
    "malloc_kib": 2048,
    "descriptors": 0,
    "objects": 1000,
    "references": 3000,
    "blocks": 3000,
}


@asynccontextmanager
async def monitored():
    """Yield a probe and a function that describes the process. Nothing may be reported."""
    reports = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reports.append(context))

    def describe():
        assert not reports, reports
        return {**holdings(), "held": probe.held, "delay_samples": delay.count}

    with pyloop.monitor_event_loop_delay() as delay, pyloop.watch(5000):
        async with HoldProbe() as probe:
            yield probe, describe


async def serve():
    """Describe this process each time the parent names the number of connections to wait for."""

    def on_echo(data):
        if len(data) % 16 == 0:
            probe.is_holding()

    async with monitored() as (probe, describe):
        servers = {kind: await EchoServer(on_echo).listen(kind) for kind in set(KINDS)}
        certificate = tls_contexts()[1].get_ca_certs(binary_form=True)[0].hex()
        print(json.dumps([{k: each.port for k, each in servers.items()}, certificate]), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            await until(lambda n=int(line): sum(each.open for each in servers.values()) == n)
            print(json.dumps(describe()), flush=True)
        for server in servers.values():
            assert set(server.endings) <= {type(None), ConnectionResetError, BrokenPipeError}
            server.close()


class Client(asyncio.Protocol):
    """Sends slices of NOISE, and compares what comes back."""

    def __init__(self):
        self.owed, self.answered = memoryview(b""), None
        self.closed = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport

    def send(self, data):
        self.owed, self.answered = memoryview(data), asyncio.get_running_loop().create_future()
        self.transport.write(data[:5])
        self.transport.write(bytearray(data[5:11]))
        self.transport.writelines([data[11:13], self.owed[13:]])
        return self.answered

    def data_received(self, data):
        assert data == self.owed[: len(data)], "wrong bytes came back"
        self.owed = self.owed[len(data) :] or memoryview(b"")
        if not self.owed:
            self.answered.set_result(None)

    def connection_lost(self, error):
        if self.owed:
            self.answered.set_exception(AssertionError(f"{len(self.owed)} bytes lost: {error!r}"))
        self.closed.set_result(None)


class Load:
    def __init__(self, ports, certificate, probe, directory):
        self.ports, self.probe, self.directory = ports, probe, directory
        self.context = ssl.create_default_context(cadata=bytes.fromhex(certificate))
        self.random, self.done = random.Random(1), Counter()
        self.clients, self.turn = {}, 0

    def data(self, longest):
        size = self.random.randint(16, longest)
        start = self.random.randrange(len(NOISE) - size)
        self.done["bytes"] += size
        return NOISE[start : start + size]

    async def connect(self, slot):
        kind = KINDS[slot % len(KINDS)]
        _, self.clients[slot] = await asyncio.get_running_loop().create_connection(
            Client, HOST, self.ports[kind], ssl=self.context if kind == "tls" else None
        )
        await self.clients[slot].send(self.data(2000))
        self.done["connections"] += 1

    async def replace(self, slot):
        client = self.clients[slot]
        transport, ending = client.transport, self.random.choice(["close", "reset", "half"])
        answered = client.send(self.data(300_000))
        if ending == "half" and transport.can_write_eof():
            transport.write_eof()
        await answered
        if ending == "reset":
            reset_on_close(transport.get_extra_info("socket"))
            transport.abort()
        transport.close()
        await client.closed
        await self.connect(slot)

    async def burst(self):
        answers = []
        for _ in range(min(BURST, len(self.clients))):
            self.turn = (self.turn + 1) % len(self.clients)
            answers.append(self.clients[self.turn].send(self.data(2000)))
            if self.turn % 16 == 0:
                self.probe.is_holding()
        await asyncio.gather(*answers)
        self.done["messages"] += len(answers)

    async def use_streams(self):
        data, plain, packed = self.data(100_000), self.directory / "a", self.directory / "a.gz"
        await fs.write_file(plain, data)
        await stream.pipeline(
            fs.create_read_stream(plain), zlib.create_gzip(), fs.create_write_stream(packed)
        )
        assert gzip.decompress(await fs.read_file(packed)) == data
        assert await fs.read_file(__file__) == SOURCE
        with suppress(FileNotFoundError):
            raise AssertionError(await fs.stat(self.directory / "missing"))

    async def round(self):
        async with asyncio.timeout(PATIENCE_SECONDS):
            child = use_child(self.data(100_000))
            threads = use_threads(self.directory / "b", self.data(100_000))
            await asyncio.gather(self.burst(), child, threads, self.use_streams())
            slots = self.random.sample(range(len(self.clients)), CHURN)
            await asyncio.gather(*map(self.replace, slots))
        self.done["rounds"] += 1


def check_flat(side, history):
    """Compare the end with the first checkpoint after a warm-up."""
    early, last = history[len(history) // 4], history[-1]
    for name, slack in SLACK.items():
        assert last[name] - early[name] <= slack, f"{side}: {name} {early[name]} -> {last[name]}"
    assert last["held"] > 0, f"{side}: no write was seen to be held"
    assert last["delay_samples"] > early["delay_samples"]


async def soak(seconds, connections, rest_seconds, checkpoints):
    pipe = asyncio.subprocess.PIPE
    command = sys.executable, "-X", "faulthandler", "-m", "faults.soak", "--serve"
    server = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)

    async def describe_server(expected):
        server.stdin.write(b"%d\n" % expected)
        return json.loads(await server.stdout.readline())

    history = {"clients": [], "servers": []}
    async with monitored() as (probe, describe), AsyncExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        load = Load(*json.loads(await server.stdout.readline()), probe, directory)
        for first in range(0, connections, 50):
            await asyncio.gather(*map(load.connect, range(first, min(first + 50, connections))))
        began = time.monotonic()
        for checkpoint in range(1, checkpoints + 1):
            await load.round()
            while time.monotonic() - began < seconds * checkpoint / checkpoints:
                await asyncio.sleep(rest_seconds)
                await load.round()
            history["servers"].append(await describe_server(connections))
            history["clients"].append(describe())
            for side, figures in history.items():
                print(f"{time.monotonic() - began:5.0f} s {side}", figures[-1], flush=True)
        for client in load.clients.values():
            client.transport.close()
        await asyncio.gather(*[client.closed for client in load.clients.values()])
        await describe_server(0)
    server.stdin.close()
    assert await server.wait() == 0
    for side, figures in history.items():
        check_flat(side, figures)
    print("Flat, with every byte checked:", dict(load.done))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--connections", type=int, default=10_000)
    parser.add_argument("--rest", type=float, default=0.2, help="seconds between bursts")
    parser.add_argument("--checkpoints", type=int, default=CHECKPOINTS)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if not CHURN <= options.connections <= most - 200:
        parser.error(f"--connections must be from {CHURN} to {most - 200}; see `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if options.serve:
        pyloop.run(serve())
    else:
        pyloop.run(soak(options.seconds, options.connections, options.rest, options.checkpoints))
