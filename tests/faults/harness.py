"""Echo servers of each kind, and well-behaved work that must go on through any fault."""

import asyncio
import itertools
import os
import random
import shutil
import socket
import struct
import subprocess
import sys
import unittest
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from support import ROOT, tls_contexts

from pyloop import fs, net, zlib

HOST = "127.0.0.1"
KINDS = ["protocol", "streams", "net", "tls"]
NOISE = random.Random(0).randbytes(1 << 20)
# `make test-faults` repeats each fault this many times more.
SCALE = int(os.environ.get("FAULT_SCALE", "1"))


def in_new_process(function, *args, namespaces=""):
    """Call a module's function, or run its coroutine, in a new interpreter, which must be quiet.

    `namespaces` has options of unshare(1). The test is skipped where they are not to be had.
    """
    module = Path(function.__code__.co_filename).stem
    code = f"""if True:
        import inspect, pyloop
        from faults.{module} import {function.__name__} as function
        if inspect.iscoroutine(outcome := function(*{args!r})):
            pyloop.run(outcome)
    """
    prefix = ["unshare", "--map-root-user", *namespaces.split()] if namespaces else []
    if prefix and not (shutil.which("unshare") and subprocess.call([*prefix, "true"]) == 0):
        raise unittest.SkipTest("this user cannot make namespaces")
    path = os.pathsep.join([str(ROOT / "tests"), str(ROOT), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [*prefix, sys.executable, "-X", "faulthandler", "-c", code],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=100 * SCALE,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


def reset_on_close(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Echo(asyncio.Protocol):
    """Answers in two writes, as a server does with a header and a body."""

    def __init__(self, server):
        self.server = server

    def connection_made(self, transport):
        self.transport = transport
        self.pause_writing, self.resume_writing = transport.pause_reading, transport.resume_reading
        self.server.open += 1

    def data_received(self, data):
        self.transport.write(data[:7])
        self.transport.write(data[7:])
        self.server.on_echo(data)

    def connection_lost(self, error):
        self.server.on_end(error)


class EchoServer:
    """Counts its open connections, and the ways in which the others ended."""

    def __init__(self, on_echo=lambda data: None):
        self.on_echo, self.open, self.endings = on_echo, 0, {}

    async def listen(self, kind, **options):
        if kind == "net":
            self._server = net.create_server(self._on_socket).listen(0, HOST)
            await self._server.when("listening")
            self.port = self._server.address().port
            return self
        if kind == "streams":
            self._server = await asyncio.start_server(self._on_streams, HOST, 0)
        else:
            context = tls_contexts()[0] if kind == "tls" else None
            self._server = await asyncio.get_running_loop().create_server(
                lambda: Echo(self), HOST, 0, ssl=context, **options
            )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def close(self):
        self._server.close()

    def on_end(self, error):
        self.open -= 1
        self.endings[type(error)] = self.endings.get(type(error), 0) + 1

    async def _on_streams(self, reader, writer):
        self.open += 1
        try:
            while data := await reader.read(65536):
                writer.write(data)
                del data
                await writer.drain()
            writer.close()
            await writer.wait_closed()
        except OSError as error:
            await hang_up(writer)
            self.on_end(error)
        else:
            self.on_end(None)

    def _on_socket(self, connection):
        self.open += 1
        connection.on("error", lambda error: None)
        connection.on("close", lambda had_error: self.on_end(connection.error))
        connection.pipe(connection)


class Service(EchoServer):
    """A server with a bystander: a client that writes quickly and checks every byte."""

    async def start(self, kind, **options):
        self.context = tls_contexts()[1] if kind == "tls" else None
        self.reports, self._echoes, self._is_over = [], 0, False
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: self.reports.append(context))
        await self.listen(kind, **options)
        self._bystander = loop.create_task(self._stand_by(*await self.connect()))
        await self.serves()

    def connect(self):
        return asyncio.open_connection(HOST, self.port, ssl=self.context)

    async def serves(self):
        """Wait for the bystander to make two more round trips."""
        goal = self._echoes + 2
        await until(lambda: self._echoes >= goal or self._bystander.done())
        assert not self._bystander.done(), self._bystander.exception()

    async def _stand_by(self, reader, writer):
        for start in itertools.cycle(range(0, 1_000_000, 3000)):
            for at in range(start, start + 3000, 30):
                writer.write(NOISE[at : at + 30])
            assert await reader.readexactly(3000) == NOISE[start : start + 3000]
            self._echoes += 1
            if self._is_over:
                break
            await asyncio.sleep(0.001)
        await hang_up(writer)

    async def stop(self):
        await self.serves()
        self._is_over = True
        await self._bystander
        await until(lambda: self.open == 0)
        self.close()
        assert self.reports == []


@asynccontextmanager
async def serving(kind="protocol", **options):
    service = Service()
    await service.start(kind, **options)
    yield service
    await service.stop()


async def hang_up(writer):
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()


async def use_connection(service, data=NOISE[:50_000]):
    reader, writer = await service.connect()
    writer.write(data)
    assert await reader.readexactly(len(data)) == data
    await hang_up(writer)


async def use_child(data=NOISE[:100_000]):
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe)
    assert (await child.communicate(data), child.returncode) == ((data, None), 0)


async def use_threads(path, data=NOISE[:100_000]):
    await fs.write_file(path, await zlib.gzip(data, level=1))
    assert await zlib.gunzip(await fs.read_file(path)) == data
    assert await asyncio.to_thread(bytes, bytearray(data)) == data
    found = await asyncio.get_running_loop().getaddrinfo(HOST, 80)
    assert found[0][4] == (HOST, 80)


async def use_everything(service, path):
    await asyncio.gather(use_connection(service), use_child(), use_threads(path))
