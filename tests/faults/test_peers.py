"""Peers that reset, half-close, never read or speak no TLS harm only their own connection."""

import asyncio
import gc
import random
import socket
import ssl
from contextlib import suppress

import pytest
from support import tls_contexts

import pyloop
from faults.gauges import descriptors
from faults.harness import HOST, KINDS, NOISE, SCALE, hang_up, reset_on_close, serving, until


def run(main):
    """Run it, and check that every descriptor was closed without the collector's help."""
    gc.collect()
    gc.disable()
    try:
        before = descriptors()
        pyloop.run(main)
        assert descriptors() <= before
    finally:
        gc.enable()


async def raw_client(port):
    sock = socket.socket()
    sock.setblocking(False)
    await asyncio.get_running_loop().sock_connect(sock, (HOST, port))
    return sock


async def read_to_end(sock):
    data = bytearray()
    with suppress(ConnectionResetError):
        while chunk := await asyncio.get_running_loop().sock_recv(sock, 1 << 20):
            data += chunk
    return data


async def flood(service, writer):
    """Write until the server stops reading, and return how many copies of NOISE that took."""
    for copies in range(1, 100):
        writer.write(NOISE)
        draining = asyncio.ensure_future(writer.drain())
        for _ in range(10):
            await service.serves()
            if draining.done():
                break
        else:
            draining.cancel()
            return copies
    raise AssertionError("the server buffers without limit")


def client_hello():
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        tls_contexts()[1].wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=HOST).do_handshake()
    return outgoing.read()


@pytest.mark.parametrize("kind", KINDS)
def test_resets_at_every_moment(kind):
    async def reset(service, size, turns):
        reader, writer = await service.connect()
        writer.write(b"!")
        await reader.readexactly(1)
        writer.write(NOISE[:size])
        for _ in range(turns):
            await asyncio.sleep(0)
        reset_on_close(writer.get_extra_info("socket"))
        writer.transport.abort()

    async def main():
        async with serving(kind) as service:
            moments = [(size, turns) for size in (0, 9, 9000, len(NOISE)) for turns in range(5)]
            for _ in range(SCALE):
                await asyncio.gather(*[reset(service, *moment) for moment in moments])
            await until(lambda: service.open == 1)
            assert sum(service.endings.values()) == len(moments) * SCALE
            assert ConnectionResetError in service.endings
            assert set(service.endings) <= {ConnectionResetError, BrokenPipeError, type(None)}
            for size in [0, 9] * 10:  # before the server has accepted
                with socket.create_connection((HOST, service.port)) as sock:
                    sock.sendall(NOISE[:size])
                    reset_on_close(sock)
            for _ in range(20):
                await service.serves()

    run(main())


@pytest.mark.parametrize("kind", ["protocol", "streams", "net"])
def test_a_half_close_gets_the_whole_answer(kind):
    async def ask(service, data):
        reader, writer = await service.connect()
        writer.write(data)
        writer.write_eof()
        await service.serves()
        assert await reader.read() == data
        await hang_up(writer)

    async def main():
        async with serving(kind) as service:
            for _ in range(SCALE):
                questions = [b"", b"x", NOISE[:16_000], NOISE[:70_000], NOISE * 8]
                await asyncio.gather(*[ask(service, data) for data in questions])
        assert set(service.endings) == {type(None)}

    run(main())


@pytest.mark.parametrize("kind", KINDS)
def test_peers_that_do_not_read_are_held_back_and_lose_nothing(kind):
    async def main():
        async with serving(kind) as service:
            for _ in range(SCALE):
                (reader, late), (_, never) = await service.connect(), await service.connect()
                copies, _ = await asyncio.gather(flood(service, late), flood(service, never))
                never.transport.abort()
                for _ in range(copies):
                    assert await reader.readexactly(len(NOISE)) == NOISE
                await hang_up(late)

    run(main())


def test_stalled_handshakes_are_cut_off():
    async def stall(port, data):
        with await raw_client(port) as sock:
            sock.sendall(data)
            await read_to_end(sock)

    async def main():
        async with serving("tls") as service:
            hasty = await asyncio.get_running_loop().create_server(
                asyncio.Protocol, HOST, 0, ssl=tls_contexts()[0], ssl_handshake_timeout=0.05
            )
            async with hasty:
                port, hello = hasty.sockets[0].getsockname()[1], client_hello()
                for _ in range(SCALE):
                    sizes = [0, 1, 5, 6, 100, len(hello) - 1, len(hello)]
                    await asyncio.gather(*[stall(port, hello[:size]) for size in sizes])
            with await raw_client(service.port) as sock:
                sock.sendall(hello[:50])
                await service.serves()
            await service.serves()

    run(main())


def test_garbage_handshakes_are_dropped():
    chance = random.Random(2)

    def garbage():
        hello = bytearray(client_hello())
        for _ in range(chance.randint(1, 4)):
            hello[chance.randrange(len(hello))] = chance.randrange(256)
        return chance.choice([hello, hello + NOISE[:999], b"GET / HTTP/1.1\r\n\r\n", NOISE[:9999]])

    async def send(port, data):
        with await raw_client(port) as sock:
            sock.sendall(data)
            sock.shutdown(socket.SHUT_WR)
            await read_to_end(sock)

    async def main():
        async with serving("tls") as service:
            for _ in range(SCALE):
                await asyncio.gather(*[send(service.port, garbage()) for _ in range(40)])
            assert (service.open, service.endings) == (1, {})

    run(main())


def test_garbage_after_the_handshake_is_the_connections_error():
    async def main():
        async with serving("tls") as service:
            reader, writer = await service.connect()
            writer.write(b"!")
            await reader.readexactly(1)
            with writer.get_extra_info("socket").dup() as beneath:
                beneath.sendall(b"\x17\x03\x03\x00\x40" + NOISE[:0x40])
            await until(lambda: service.endings)
            assert service.endings == {ssl.SSLError: 1}
            await hang_up(writer)

    run(main())


@pytest.mark.parametrize(
    ("answer", "error"),
    [(None, ConnectionAbortedError), (b"", ConnectionResetError), (NOISE[:999], ssl.SSLError)],
    ids=["silence", "end", "garbage"],
)
def test_a_client_hears_why_its_handshake_failed(answer, error):
    class Impostor(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            if answer is not None:
                self.transport.write(answer)
                self.transport.close()

    async def main():
        loop = asyncio.get_running_loop()
        async with serving("tls") as service, await loop.create_server(Impostor, HOST, 0) as server:
            with pytest.raises(error):
                await asyncio.open_connection(
                    *server.sockets[0].getsockname(),
                    ssl=service.context,
                    ssl_handshake_timeout=0.05 if answer is None else 60,
                )
            await service.serves()

    run(main())
