"""StreamReader and StreamWriter."""

import asyncio
import contextlib
import os
import socket
from unittest import mock

from _support import (
    HOST,
    PATIENCE,
    address,
    connection,
    fill,
    needs_python,
    raises,
    reset,
    run,
    same,
    tcp_pair,
    turns,
    until,
)


@contextlib.asynccontextmanager
async def stream(**options):
    """Yield (reader, writer, the plain socket at the other end)."""
    near, far = tcp_pair()
    reader, writer = await asyncio.open_connection(sock=near, **options)
    with far, contextlib.closing(writer):
        yield reader, writer, far


async def started(coroutine):
    task = asyncio.ensure_future(coroutine)
    await turns(2)
    return task


def case_stream_reads_mix(new_loop):
    """Every way of reading takes just its share, as bytes, and EOF ends each properly."""

    async def main(loop):
        async with stream() as (reader, _, peer):
            peer.send(b"line\nabcdef--one\ntwo")
            peer.shutdown(socket.SHUT_WR)
            parts = [await reader.readline(), await reader.read(0), await reader.readexactly(0)]
            parts += [await reader.read(n=2), await reader.readexactly(n=2)]
            parts += [await reader.readuntil(separator=b"--"), *[line async for line in reader]]
            same(parts, [b"line\n", b"", b"", b"ab", b"cd", b"ef--", b"one\n", b"two"])
            same({type(part) for part in parts}, {bytes})
            same((reader.at_eof(), await reader.read(1), await reader.read()), (True, b"", b""))

    run(new_loop, main)


def case_stream_short_read_keeps_the_partial_data(new_loop):
    """IncompleteReadError carries what did arrive."""

    async def main(loop):
        for method, argument, expected in (("readexactly", 9, 9), ("readuntil", b"!", None)):
            async with stream() as (reader, _, peer):
                peer.send(b"part")
                peer.close()
                with raises(asyncio.IncompleteReadError) as caught:
                    await getattr(reader, method)(argument)
                same((caught[0].partial, caught[0].expected), (b"part", expected))

    run(new_loop, main)


def case_stream_limit(new_loop):
    """readuntil() leaves an overlong line, readline() drops it, and readexactly() may exceed it."""

    async def main(loop):
        async with stream(limit=8) as (reader, _, peer):
            peer.send(b"x" * 20 + b"\nnext\n" + bytes(5000))
            with raises(asyncio.LimitOverrunError) as caught:
                await reader.readuntil()
            same(caught[0].consumed, 20)
            with raises(ValueError):
                await reader.readline()
            same(
                (await reader.readline(), await reader.readexactly(5000)), (b"next\n", bytes(5000))
            )

    run(new_loop, main)


def case_stream_unread_data_pauses_the_transport(new_loop):
    """Reading stops above twice the limit and starts again once the buffer is read."""

    async def main(loop):
        async with stream(limit=100) as (reader, writer, peer):
            peer.send(bytes(201))
            await until(lambda: not writer.transport.is_reading(), "the pause")
            await reader.read(150)
            assert writer.transport.is_reading()

    run(new_loop, main)


def case_stream_separator_split_between_packets(new_loop):
    """readuntil() finds a separator that arrives a byte at a time."""

    async def main(loop):
        async with stream() as (reader, _, peer):
            reading = await started(reader.readuntil(b"\r\n\r\n"))
            for byte in b"a\r\n\r\r\n\r\nb":
                peer.send(bytes([byte]))
                await asyncio.sleep(0.001)
            same((await reading, await reader.read(1)), (b"a\r\n\r\r\n\r\n", b"b"))

    run(new_loop, main)


def case_stream_several_separators(new_loop):
    """readuntil() takes a tuple of separators, and the shortest result wins."""
    needs_python(3, 13)

    async def main(loop):
        async with stream() as (reader, _, peer):
            peer.send(b"a;b,")
            same([await reader.readuntil((b",", b";")) for _ in range(2)], [b"a;", b"b,"])

    run(new_loop, main)


def case_stream_cancelled_read_loses_nothing(new_loop):
    """Whichever turn a read is cancelled in, it returns the data or leaves it for the next."""

    async def main(loop):
        async with stream() as (reader, _, peer):
            for method, *args in (("read", 4), ("readexactly", 4), ("readline",)):
                for delay in range(4):
                    reading = await started(getattr(reader, method)(*args))
                    peer.send(b"abc\n")
                    await turns(delay)
                    reading.cancel()
                    await asyncio.wait([reading])
                    same(await (reader.read(4) if reading.cancelled() else reading), b"abc\n")

    run(new_loop, main)


def case_stream_one_reader_at_a_time(new_loop):
    """A second waiting read raises RuntimeError and leaves the first alone."""

    async def main(loop):
        async with stream() as (reader, _, peer):
            first = await started(reader.read(1))
            with raises(RuntimeError):
                await reader.readline()
            peer.send(b"x")
            same(await first, b"x")

    run(new_loop, main)


def case_stream_methods_return_coroutines(new_loop):
    """Reads and drain() can be given to create_task(), and do nothing until they are run."""

    async def main(loop):
        async with stream() as (reader, writer, _):
            reader.feed_data(b"ab")
            reader.read(1).close()
            reader.readexactly(1).close()
            same(await loop.create_task(reader.readexactly(1)), b"a")
            same(await asyncio.wait_for(reader.read(1), PATIENCE), b"b")
            same(await loop.create_task(writer.drain()), None)
            assert isinstance(reader, asyncio.StreamReader)
            assert isinstance(writer, asyncio.StreamWriter)

    run(new_loop, main)


def case_stream_buffer_is_a_bytearray(new_loop):
    """Libraries peek at reader._buffer, and push data back into it."""

    async def main(loop):
        async with stream() as (reader, _, peer):
            peer.send(b"abc")
            same((await reader.read(1), reader._buffer), (b"a", bytearray(b"bc")))
            reader._buffer[:0] = b"A"
            same(await reader.readexactly(3), b"Abc")

    run(new_loop, main)


def case_stream_subclass_sees_its_data(new_loop):
    """A StreamReader subclass's feed_data() is called."""

    class Shouting(asyncio.StreamReader):
        def feed_data(self, data):
            super().feed_data(data.upper())

    async def main(loop):
        reader = Shouting()
        async with connection(loop, lambda: asyncio.StreamReaderProtocol(reader)) as (_, _, peer):
            peer.send(b"abc")
            same((await reader.readexactly(3), type(reader)), (b"ABC", Shouting))

    run(new_loop, main)


def case_stream_reset_wakes_readers_and_drainers(new_loop):
    """A reset fails the waiting read, every waiting drain() and every later read."""

    async def main(loop):
        async with stream() as (reader, writer, peer):
            fill(writer.transport)
            waiting = [await started(c) for c in (reader.read(1), writer.drain(), writer.drain())]
            reset(peer)
            for operation in (*waiting, reader.readline(), writer.wait_closed()):
                with raises(ConnectionError):
                    await operation

    run(new_loop, main)


def case_stream_large_echo(new_loop):
    """Megabytes pass both ways at once under flow control."""
    content = os.urandom(8 << 20)

    async def serve(reader, writer):
        while data := await reader.read(50_000):
            writer.write(data)
            await writer.drain()
        writer.close()

    async def main(loop):
        async with await asyncio.start_server(serve, HOST, 0) as server:
            reader, writer = await asyncio.open_connection(*address(server))
            writer.write(content)
            writer.write_eof()
            assert await reader.read() == content, "wrong bytes"
            writer.close()
            await writer.wait_closed()

    run(new_loop, main)


def case_stream_set_exception_and_feed_eof(new_loop):
    """set_exception() and feed_eof() wake a waiting read, and an error hides buffered data."""

    async def main(loop):
        async with stream() as (reader, _, _):
            reading = await started(reader.read(5))
            reader.feed_eof()
            same(await reading, b"")
        async with stream() as (reader, _, _):
            reader.feed_data(b"abc\n")
            reading = await started(reader.readexactly(9))
            reader.set_exception(KeyError())
            for operation in (reading, reader.read(1), reader.readexactly(1), reader.readline()):
                with raises(KeyError):
                    await operation

    run(new_loop, main)


def case_stream_hooks_added_to_a_live_connection(new_loop):
    """Wrapping data_received() or feed_data() on an open stream, to count bytes, works."""

    async def main(loop):
        for name in ("feed_data", "data_received"):
            async with stream() as (reader, writer, peer):
                owner = reader if name == "feed_data" else writer.transport.get_protocol()
                with mock.patch.object(owner, name, wraps=getattr(owner, name)) as spy:
                    peer.send(b"x")
                    same(await reader.read(1), b"x")
                same((name, spy.call_args_list), (name, [mock.call(b"x")]))

    run(new_loop, main)


def case_stream_class_patched_while_open(new_loop):
    """mock.patch() on asyncio.StreamReader reaches readers that are already connected."""

    async def main(loop):
        async with stream() as (reader, _, peer):
            peer.send(b"abc\n" * 9)
            await reader.read(1)
            for name, *args in (("read", 1), ("readexactly", 1), ("readline",), ("readuntil",)):
                with (
                    mock.patch.object(asyncio.StreamReader, name, side_effect=KeyError),
                    raises(KeyError),
                ):
                    await getattr(reader, name)(*args)

    run(new_loop, main)
