"""Helpers shared by the cases.

Every case expects a process of its own: some change signal handlers, resource
limits or standard descriptors, and some check how the interpreter exits.
"""

import asyncio
import contextlib
import os
import signal
import socket
import struct
import sys
import time
import traceback
import unittest
import warnings

HOST = "127.0.0.1"
PATIENCE = 8  # seconds to wait for something that should happen promptly


def needs_python(*version):
    if sys.version_info < version:
        raise unittest.SkipTest("needs Python " + ".".join(map(str, version)))


def needs_linux():
    if sys.platform != "linux":
        raise unittest.SkipTest("needs Linux")


def needs_ipv6():
    try:
        with socket.socket(socket.AF_INET6) as sock:
            sock.bind(("::1", 0))
    except OSError:
        raise unittest.SkipTest("needs an IPv6 loopback address") from None


def run(new_loop, main, *, debug=False):
    """Run main(loop) on a new loop; fail if it stalls or the loop reports an error."""
    errors = []

    async def guarded():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(
            lambda _, context: errors.append((context["message"], context.get("exception")))
        )
        async with asyncio.timeout(PATIENCE + 1):
            return await main(loop)

    with asyncio.Runner(loop_factory=new_loop, debug=debug) as runner:
        result = runner.run(guarded())
    assert not errors, f"the loop reported {errors[0]}"
    return result


@contextlib.contextmanager
def raises(kind):
    """Expect an exception; the yielded list holds it afterwards."""
    caught = []
    try:
        yield caught
    except kind as exc:
        caught.append(exc)
    assert caught, f"{kind.__name__} was not raised"


def same(actual, expected):
    assert actual == expected, f"got {actual!r:.90}, expected {expected!r:.90}"


async def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.002)


def spin(seconds):
    """Hold the thread for a period too short for time.sleep()."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def open_fds():
    return len(os.listdir("/dev/fd"))


def in_fork(function):
    """Run function in a forked child and fail unless it returns."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        status = 1
        try:
            signal.alarm(PATIENCE)
            function()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code == 0, f"the forked child ended with {code}"


class Token:
    """Something to hold a weak reference to."""


class Recorder(asyncio.Protocol):
    """A stream protocol that remembers what happened to it."""

    def __init__(self):
        self.transport = None
        self.data = bytearray()
        self.events = []
        self.lost = []

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.data += data

    def eof_received(self):
        self.events.append("eof")

    def pause_writing(self):
        self.events.append("pause")

    def resume_writing(self):
        self.events.append("resume")

    def connection_lost(self, exc):
        self.lost.append(exc)

    async def closed(self):
        await until(lambda: self.lost, "connection_lost()")

    async def close(self):
        self.transport.close()
        await self.closed()


class Echo(Recorder):
    def data_received(self, data):
        self.transport.write(data)


def collect(factory, made):
    """Wrap a protocol factory so that its products are appended to made."""

    def create():
        made.append(factory())
        return made[-1]

    return create


def address(server):
    return server.sockets[0].getsockname()[:2]


def tcp_pair():
    """Return both ends of a loopback TCP connection, non-blocking."""
    with socket.create_server((HOST, 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, _ = listener.accept()
    near.setblocking(False)
    far.setblocking(False)
    return near, far


def udp_socket():
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.bind((HOST, 0))
    sock.setblocking(False)
    return sock


def deaf_udp_socket():
    """Return a socket that holds a UDP port but refuses everybody else's datagrams."""
    sock = udp_socket()
    sock.connect(sock.getsockname())
    return sock


def reset(sock):
    """Close a TCP socket with a reset instead of an orderly shutdown."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


@contextlib.asynccontextmanager
async def connection(loop, factory=Recorder):
    """Yield (transport, protocol, the plain socket at the other end)."""
    with socket.create_server((HOST, 0)) as listener:
        transport, protocol = await loop.create_connection(factory, *listener.getsockname())
        peer, _ = listener.accept()
    with peer:
        peer.setblocking(False)
        try:
            yield transport, protocol, peer
        finally:
            if not transport.is_closing():
                transport.abort()
            await asyncio.sleep(0)


async def receive(sock, size=None):
    """Read size bytes, or up to EOF, without using the loop's socket methods."""
    data = bytearray()
    while size is None or len(data) < size:
        try:
            chunk = sock.recv(1 << 20 if size is None else size - len(data))
        except BlockingIOError:
            await asyncio.sleep(0.001)
            continue
        if not chunk:
            break
        data += chunk
    return bytes(data)


async def turns(count=10):
    """Let everything that is ready run, and what that makes ready."""
    for _ in range(count):
        await asyncio.sleep(0)


def reports(loop):
    """Return a list that gets the contexts passed to the loop's exception handler."""
    seen = []
    loop.set_exception_handler(lambda _, context: seen.append(context))
    return seen


def asyncio_log():
    """Return a list that gets the records of asyncio's logger."""
    from logging import getLogger, handlers

    handler = handlers.BufferingHandler(10_000)
    getLogger("asyncio").addHandler(handler)
    return handler.buffer


def faulty_in_asyncio(new_loop):
    """Skip, on the stock loop, a case that guards against a fault of its own."""
    if new_loop is asyncio.new_event_loop:
        raise unittest.SkipTest("asyncio itself has this fault")


def fill(transport):
    """Write until the kernel takes no more and the transport holds 1 MiB; return the size."""
    size = 0
    while transport.get_write_buffer_size() < 1 << 20:
        transport.write(bytes(1 << 18))
        size += 1 << 18
    return size


async def get_busy(transport, peer):
    """Write fast for a while, which is when a loop may start to merge writes."""
    for _ in range(20):
        for _ in range(100):
            transport.write(b"x")
            transport.write(b"y")
            await asyncio.sleep(0)
        await receive(peer, 200)
