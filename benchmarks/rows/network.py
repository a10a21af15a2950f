"""Transports, streams and sockets. The loop under test is the server, except in `churn`."""

import asyncio
import ctypes
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress

from .. import tools
from ..load import Load
from ..trial import HOST, Trial, payload


class Echo(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.transport.write(data)


class BufferedEcho(asyncio.BufferedProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.buffer = transport, memoryview(bytearray(65536))

    def get_buffer(self, hint: int) -> memoryview:
        return self.buffer

    def buffer_updated(self, size: int) -> None:
        self.transport.write(bytes(self.buffer[:size]))


class DatagramEcho(asyncio.DatagramProtocol):
    def connection_made(self, transport: asyncio.DatagramTransport) -> None:
        self.transport = transport

    def datagram_received(self, data: bytes, address: tuple[str, int]) -> None:
        self.transport.sendto(data, address)


class EchoOnce(Echo):
    def data_received(self, data: bytes) -> None:
        self.transport.write(data)
        self.transport.close()


class Caller(asyncio.Protocol):
    """Sends a message, and gives all that came back before the server closed."""

    def __init__(self, message: bytes) -> None:
        self.message, self.received = message, b""
        self.reply = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:
        transport.write(self.message)

    def data_received(self, data: bytes) -> None:
        self.received += data

    def connection_lost(self, error: Exception | None) -> None:
        self.reply.set_result(self.received)


@contextmanager
def port_of(server: asyncio.Server) -> Iterator[int]:
    with closing(server):
        yield server.sockets[0].getsockname()[1]


async def listen(protocol: type[asyncio.BaseProtocol], tls: bool = False) -> asyncio.Server:
    return await asyncio.get_running_loop().create_server(
        protocol, HOST, 0, backlog=tools.BACKLOG, ssl=tools.server_context(tls)
    )


def echo_load(port: int, connections: int, size: int, transport: str = "tcp") -> Load:
    message = payload(size)
    return Load(port, connections, message, message, transport)


async def echo(
    trial: Trial, connections: int, size: int, tls: bool = False, is_buffered: bool = False
) -> None:
    with port_of(await listen(BufferedEcho if is_buffered else Echo, tls)) as port:
        await echo_load(port, connections, size, "tls" if tls else "tcp").measure(trial)


async def echo_floor(trial: Trial, connections: int, size: int) -> None:
    """The same load on native/server.c, by that process's CPU clock."""
    with tools.c_server(cores=tools.NEAR_CORES) as (port, pid):
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
        load = echo_load(port, connections, size)
        await load.measure(trial, lambda: time.clock_gettime_ns(clock.value))


async def udp_echo(trial: Trial, connections: int, size: int) -> None:
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(DatagramEcho, local_addr=(HOST, 0))
    with closing(transport):
        port = transport.get_extra_info("sockname")[1]
        await echo_load(port, connections, size, "udp").measure(trial)


async def churn(trial: Trial, tasks: int, size: int) -> None:
    """Connects, exchanges one message and closes, with both ends on the loop under test."""
    loop, message = asyncio.get_running_loop(), payload(size)

    async def work(count: int) -> int:
        right = 0
        for _ in range(count):
            _, caller = await loop.create_connection(lambda: Caller(message), HOST, port)
            right += await caller.reply == message
        return right

    with port_of(await listen(EchoOnce)) as port:
        await trial.in_tasks(tasks, work)


async def _stream_server(
    read: Callable[[asyncio.StreamReader], Awaitable[bytes]],
) -> asyncio.Server:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            while data := await read(reader):
                writer.write(data)
                await writer.drain()

    return await asyncio.start_server(serve, HOST, 0, backlog=tools.BACKLOG)


async def streams_echo(trial: Trial, connections: int, size: int) -> None:
    with port_of(await _stream_server(lambda reader: reader.read(65536))) as port:
        await echo_load(port, connections, size).measure(trial)


async def streams_pipelined(trial: Trial, connections: int, size: int, depth: int) -> None:
    """`depth` lines arrive together, and each is read, written and drained on its own."""
    lines = b"".join(b"%*d\n" % (size - 1, number) for number in range(depth))
    with port_of(await _stream_server(lambda reader: reader.readline())) as port:
        await Load(port, connections, lines, lines, ops_per_exchange=depth).measure(trial)


async def sock_echo(trial: Trial, connections: int, size: int) -> None:
    loop = asyncio.get_running_loop()

    async def serve(client: socket.socket) -> None:
        with client, suppress(ConnectionError):
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := await loop.sock_recv(client, 65536):
                await loop.sock_sendall(client, data)

    async def accept() -> None:
        async with asyncio.TaskGroup() as clients:
            for _ in range(connections):
                client, _ = await loop.sock_accept(listener)
                clients.create_task(serve(client))

    with tools.listener() as listener:
        load = echo_load(listener.getsockname()[1], connections, size)
        await asyncio.gather(accept(), load.measure(trial))
