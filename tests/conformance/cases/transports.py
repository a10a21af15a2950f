"""TCP transports: closing, flow control, buffers and connection options."""

import asyncio
import os
import select
import socket
import sys

from _support import (
    HOST,
    Recorder,
    connection,
    open_fds,
    raises,
    receive,
    reset,
    run,
    same,
    turns,
    until,
)


class Buffered(asyncio.BufferedProtocol):
    """Reads through a deliberately tiny buffer."""

    def __init__(self):
        self.buffer = bytearray(7)
        self.data = bytearray()
        self.events = []

    def get_buffer(self, sizehint):
        return self.buffer

    def buffer_updated(self, nbytes):
        self.data += self.buffer[:nbytes]

    def eof_received(self):
        self.events.append("eof")

    def connection_lost(self, exc):
        self.events.append(exc)


def case_tcp_write_after_loss_is_dropped(new_loop):
    """write() on a connection that has been lost does not raise."""

    async def main(loop):
        async with connection(loop) as (transport, protocol, peer):
            reset(peer)
            await protocol.closed()
            transport.write(b"late")

    run(new_loop, main)


def case_tcp_stream_reports_loss_as_connection_error(new_loop):
    """Using a stream after a reset raises ConnectionError, which reconnect logic catches."""

    async def main(loop):
        with socket.create_server((HOST, 0)) as listener:
            _, writer = await asyncio.open_connection(*listener.getsockname())
            reset(listener.accept()[0])
        await until(writer.is_closing, "the reset")
        await asyncio.sleep(0.01)
        with raises(ConnectionError):
            writer.write(b"late")
            await writer.drain()
        with raises(ConnectionError):
            await writer.wait_closed()

    run(new_loop, main)


def case_tcp_write_while_closing_is_dropped(new_loop):
    """A write that races with close() neither raises nor reaches the peer."""

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            transport.write(b"sent")
            transport.close()
            transport.write(b"late")
            same(await receive(peer), b"sent")

    run(new_loop, main)


def case_tcp_orderly_close_is_not_an_error(new_loop):
    """A peer's orderly close gives eof_received() and then connection_lost(None)."""

    async def main(loop):
        async with connection(loop) as (_, protocol, peer):
            peer.send(b"bye")
            peer.close()
            await protocol.closed()
            same((protocol.data, protocol.events, protocol.lost), (b"bye", ["eof"], [None]))

    run(new_loop, main)


def case_tcp_write_leaves_before_the_callback_ends(new_loop):
    """A small write is sent at once, so slow code after it does not delay the peer."""

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            transport.write(b"reply")
            assert select.select([peer], [], [], 0.5)[0], "the write was held back"

    run(new_loop, main)


def case_tcp_small_buffer_is_reusable_after_write(new_loop):
    """Refilling a small bytearray after write() does not change what is sent."""

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            buffer = bytearray(3)
            for word in (b"one", b"two", b"six"):
                buffer[:] = word
                transport.write(buffer)
            same(await receive(peer, 9), b"onetwosix")

    run(new_loop, main)


def case_tcp_transport_is_an_asyncio_transport(new_loop):
    """A TCP transport passes isinstance(transport, asyncio.Transport)."""

    async def main(loop):
        async with connection(loop) as (transport, _, _):
            assert isinstance(transport, asyncio.Transport), type(transport)

    run(new_loop, main)


def case_connect_happy_eyeballs_options(new_loop):
    """create_connection() accepts happy_eyeballs_delay and interleave."""

    async def main(loop):
        with socket.create_server((HOST, 0)) as listener:
            _, protocol = await loop.create_connection(
                Recorder, *listener.getsockname(), happy_eyeballs_delay=0.25, interleave=1
            )
            await protocol.close()

    run(new_loop, main)


def case_flow_pause_reading_in_connection_made(new_loop):
    """pause_reading() called from connection_made() holds data back until resumed."""

    class Paused(Recorder):
        def connection_made(self, transport):
            super().connection_made(transport)
            transport.pause_reading()

    async def main(loop):
        async with connection(loop, Paused) as (transport, protocol, peer):
            peer.send(b"held")
            await asyncio.sleep(0.05)
            same((bytes(protocol.data), transport.is_reading()), (b"", False))
            transport.resume_reading()
            await until(lambda: protocol.data == b"held", "the data")

    run(new_loop, main)


def case_flow_pause_and_resume_are_idempotent(new_loop):
    """pause_reading() and resume_reading() may be repeated, even after close()."""

    async def main(loop):
        async with connection(loop) as (transport, protocol, _):
            steps = (transport.pause_reading, False), (transport.resume_reading, True)
            for call, reading in steps:
                call()
                call()
                same(transport.is_reading(), reading)
            await protocol.close()
            transport.pause_reading()
            transport.resume_reading()
            same(transport.is_reading(), False)

    run(new_loop, main)


def case_flow_zero_limits_drain_completely(new_loop):
    """With a high-water mark of zero, drain() returns only when the buffer is empty."""

    async def main(loop):
        with socket.create_server((HOST, 0)) as listener:
            _, writer = await asyncio.open_connection(*listener.getsockname())
            peer, _ = listener.accept()
        with peer:
            peer.setblocking(False)
            writer.transport.set_write_buffer_limits(0)
            same(writer.transport.get_write_buffer_limits(), (0, 0))
            reading = loop.create_task(receive(peer))
            writer.write(bytes(6 << 20))
            await writer.drain()
            same(writer.transport.get_write_buffer_size(), 0)
            writer.close()
            same(len(await reading), 6 << 20)

    run(new_loop, main)


def case_buffered_protocol_reads_to_eof(new_loop):
    """A BufferedProtocol gets all the data and then a clean EOF."""
    content = os.urandom(1000)

    async def main(loop):
        async with connection(loop, Buffered) as (_, protocol, peer):
            peer.send(content)
            peer.close()
            await until(lambda: len(protocol.events) == 2, "the connection to end")
            same((protocol.events, protocol.data), (["eof", None], content))

    run(new_loop, main)


def case_buffered_protocol_may_resize_its_buffer(new_loop):
    """buffer_updated() may resize the bytearray that get_buffer() returned."""

    class Growing(Buffered):
        def buffer_updated(self, nbytes):
            super().buffer_updated(nbytes)
            self.buffer.extend(bytes(8))

    async def main(loop):
        async with connection(loop, Growing) as (_, protocol, peer):
            peer.send(bytes(100))
            await until(lambda: len(protocol.data) == 100 or protocol.events, "the data")
            same((protocol.events, len(protocol.data)), ([], 100))

    run(new_loop, main)


def case_connect_tries_each_address(new_loop):
    """Addresses from an overridden getaddrinfo() are tried in turn or raced, and errors add up."""

    async def main(loop):
        with socket.create_server((HOST, 0)) as listener, socket.socket() as unused:
            unused.bind((HOST, 0))
            ends = [unused, listener]

            async def resolve(*args, **options):
                return [(end.family, end.type, 6, "", end.getsockname()) for end in ends]

            loop.getaddrinfo = resolve
            for options in ({}, {"happy_eyeballs_delay": 60}):
                transport, protocol = await loop.create_connection(
                    Recorder, "localhost", 1, **options
                )
                same(transport.get_extra_info("peername"), listener.getsockname())
                await protocol.close()
            ends[1] = unused
            with raises(ConnectionRefusedError):
                await loop.create_connection(Recorder, "localhost", 1)
            if sys.version_info >= (3, 12):
                with raises(ExceptionGroup) as caught:
                    await loop.create_connection(Recorder, "localhost", 1, all_errors=True)
                same(len(caught[0].exceptions), 2)

    run(new_loop, main)


def case_connect_cancelled_at_any_turn_leaks_nothing(new_loop):
    """Whenever create_connection() is cancelled, its socket is closed."""

    async def main(loop):
        with socket.create_server((HOST, 0)) as listener:
            before = open_fds()
            for delay in range(8):
                task = loop.create_task(loop.create_connection(Recorder, *listener.getsockname()))
                await turns(delay)
                task.cancel()
                await asyncio.wait([task])
                if not task.cancelled():
                    task.result()[0].close()
                await turns()
                same((delay, open_fds()), (delay, before))

    run(new_loop, main)
