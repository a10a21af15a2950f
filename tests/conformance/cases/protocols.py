"""What stream transports promise their protocols. Most cases run both plain and over TLS."""

import array
import asyncio
import gc
import os
import socket
import sys
import weakref
from unittest import mock

from _support import (
    PATIENCE,
    Echo,
    Recorder,
    asyncio_log,
    connection,
    faulty_in_asyncio,
    fill,
    get_busy,
    raises,
    receive,
    reports,
    reset,
    run,
    same,
    tcp_pair,
    turns,
    until,
)
from _tls import both, linked


def on_both(new_loop, check, **protocols):
    """Run check(loop, near, far) on a plain connection and then on an encrypted one."""

    async def main(loop):
        for pair in both():
            async with linked(loop, pair, **protocols) as (near, far):
                await check(loop, near, far)

    run(new_loop, main)


def case_write_accepts_every_kind_of_buffer(new_loop):
    """write() and writelines() take bytes-like objects in any number, and refuse text."""

    async def check(loop, near, far):
        for data in (b"", b"a", bytearray(b"b"), memoryview(b"xcx")[1:2]):
            near.transport.write(data)
        near.transport.write(memoryview(array.array("H", [0x6464])))
        near.transport.writelines([])
        near.transport.writelines(part for part in (b"e", bytearray(b"f")))
        near.transport.writelines([b"g"] * 3000)  # more than one sendmsg() takes
        for wrong in ("text", None, 5):
            with raises(TypeError):
                near.transport.write(wrong)
        await until(lambda: len(far.data) >= 3007, "the data")
        same(bytes(far.data), b"abcddef" + b"g" * 3000)

    on_both(new_loop, check)


def case_write_order_survives_a_full_buffer(new_loop):
    """Small and large writes arrive in order when most of them have to wait."""
    parts = [os.urandom(size) for size in (1, 70_000, 3, 2 << 20, 500, 16_384, 1) * 3]

    async def check(loop, near, far):
        for part in parts:
            near.transport.write(part)
        near.transport.writelines(parts)
        near.transport.close()
        await far.closed()
        assert far.data == b"".join(parts * 2), "wrong bytes"

    on_both(new_loop, check)


def case_write_bursts_reach_a_blocked_callback_s_peer(new_loop):
    """However often a transport has written in bursts, the last write needs no further turn."""

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            await get_busy(transport, peer)
            peer.settimeout(PATIENCE)
            with peer.makefile("rb") as incoming:
                for _ in range(50):
                    for part in (b"head", b"body", b"tail"):
                        transport.write(part)
                    same(incoming.read(12), b"headbodytail")
                    await asyncio.sleep(0)

    run(new_loop, main)


def case_write_bursts_precede_the_end(new_loop):
    """Small writes arrive before the end that close(), abort() or write_eof() brings."""

    async def main(loop):
        for ending in ("close", "abort", "write_eof"):
            async with connection(loop) as (transport, _, peer):
                await get_busy(transport, peer)
                for _ in range(30):
                    await asyncio.sleep(0)
                    transport.write(b"a")
                    transport.write(b"b")
                getattr(transport, ending)()
                same(await receive(peer), b"ab" * 30)

    run(new_loop, main)


def case_write_eof_half_closes(new_loop):
    """write_eof() waits for buffered data, forbids more, and leaves reading open."""

    async def main(loop):
        async with connection(loop) as (transport, protocol, peer):
            size = fill(transport)
            transport.write_eof()
            transport.write_eof()
            with raises(RuntimeError):
                transport.write(b"late")
            same((len(await receive(peer)), transport.is_closing()), (size, False))
            peer.send(b"reply")
            await until(lambda: protocol.data == b"reply", "the reply")

    run(new_loop, main)


def case_eof_received_can_keep_the_transport_open(new_loop):
    """A true result from eof_received() allows more writes, and EOF is reported once."""

    class HalfOpen(Recorder):
        def eof_received(self):
            super().eof_received()
            return True

    async def main(loop):
        async with connection(loop, HalfOpen) as (transport, protocol, peer):
            peer.shutdown(socket.SHUT_WR)
            await until(lambda: protocol.events, "EOF")
            await turns()
            transport.write(b"more")
            same((await receive(peer, 4), protocol.events, protocol.lost), (b"more", ["eof"], []))

    run(new_loop, main)


def case_flow_pause_and_resume_writing_alternate(new_loop):
    """pause_writing() comes from inside write(), once, and resume_writing() once after it."""

    async def check(loop, near, far):
        for _ in range(2):
            near.events.clear()
            far.transport.pause_reading()
            fill(near.transport)
            same(near.events, ["pause"])
            far.transport.resume_reading()
            await until(lambda: not near.transport.get_write_buffer_size(), "the buffer to drain")
            same(near.events[-1], "resume")
            same(near.events, ["pause", "resume"] * (len(near.events) // 2))

    on_both(new_loop, check)


def case_flow_write_buffer_limits(new_loop):
    """Either limit implies the other, bad ones are refused, and lowering them pauses at once."""

    async def main(loop):
        async with connection(loop) as (transport, protocol, _):
            same(transport.get_write_buffer_limits(), (16384, 65536))
            for given, limits in (({"high": 100}, (25, 100)), ({"low": 100}, (100, 400))):
                transport.set_write_buffer_limits(**given)
                same(transport.get_write_buffer_limits(), limits)
            for high, low in ((1, 2), (5, -1)):
                with raises(ValueError):
                    transport.set_write_buffer_limits(high, low)
            transport.set_write_buffer_limits(1 << 40)
            fill(transport)
            same(protocol.events, [])
            transport.set_write_buffer_limits()
            same(protocol.events, ["pause"])

    run(new_loop, main)


def case_flow_failing_pause_writing_is_not_fatal(new_loop):
    """Exceptions in pause_writing() and resume_writing() are reported; the data still flows."""

    class Faulty(Recorder):
        pause_writing = resume_writing = mock.Mock(side_effect=KeyError)

    async def main(loop):
        seen = reports(loop)
        async with connection(loop, Faulty) as (transport, _, peer):
            await receive(peer, fill(transport))
            same(
                [context["message"] for context in seen],
                ["protocol.pause_writing() failed", "protocol.resume_writing() failed"],
            )
            assert not transport.is_closing()

    run(new_loop, main)


def case_flow_pause_reading_from_data_received(new_loop):
    """Nothing more is delivered, not even EOF, until reading resumes."""

    class Pausing(Recorder):
        def data_received(self, data):
            if not self.data:
                self.transport.pause_reading()
            super().data_received(data)

    async def check(loop, near, far):
        near.transport.write(b"first")
        await until(lambda: far.data, "the first part")
        near.transport.write(b"second")
        await asyncio.sleep(0.02)
        same((far.data, far.transport.is_reading()), (b"first", False))
        far.transport.resume_reading()
        same(far.data, b"first")
        await until(lambda: far.data == b"firstsecond", "the second part")

    on_both(new_loop, check, far=Pausing)


def case_close_reports_loss_later_and_once(new_loop):
    """connection_lost(None) never comes from inside close() or abort(), nor twice."""

    async def main(loop):
        for first, second in (("close", "close"), ("close", "abort"), ("abort", "close")):
            async with connection(loop) as (transport, protocol, _):
                sock = transport.get_extra_info("socket")
                getattr(transport, first)()
                getattr(transport, second)()
                same((protocol.lost, transport.is_closing()), ([], True))
                await asyncio.sleep(0)
                same((protocol.lost, sock.fileno()), ([None], -1))
                await turns()
                same(protocol.lost, [None])

    run(new_loop, main)


def case_close_then_abort_drops_the_buffer(new_loop):
    """close() waits for a peer that does not read; abort() then ends the wait."""

    async def main(loop):
        async with connection(loop) as (transport, protocol, _):
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
            fill(transport)
            transport.close()
            await turns()
            same(protocol.lost, [])
            transport.abort()
            same(transport.get_write_buffer_size(), 0)
            await protocol.closed()

    run(new_loop, main)


def case_close_in_connection_made(new_loop):
    """A protocol may write and close at once, and then hears of no data."""

    class Curt(Recorder):
        def connection_made(self, transport):
            transport.write(b"bye")
            transport.close()

    async def main(loop):
        async with connection(loop, Curt) as (_, protocol, peer):
            same(await receive(peer), b"bye")
            await protocol.closed()
            same((protocol.events, protocol.lost), ([], [None]))

    run(new_loop, main)


def case_close_of_another_ready_transport(new_loop):
    """A transport that is closed or paused by an earlier callback of the turn gets no data."""

    async def check(loop, action):
        class Rival(Recorder):
            def data_received(self, data):
                super().data_received(data)
                getattr((second if self is first else first).transport, action)()

        async with (
            connection(loop, Rival) as (_, first, one),
            connection(loop, Rival) as (_, second, two),
        ):
            one.send(b"x")
            two.send(b"x")
            await until(lambda: first.data or second.data, "the data")
            await turns()
            same(first.data + second.data, b"x")

    for action in ("close", "abort", "pause_reading"):
        run(new_loop, lambda loop, action=action: check(loop, action))


def case_close_frees_the_protocol_without_the_collector(new_loop):
    """A lost connection lets go of its protocol, though the transport is still held."""
    gc.disable()

    async def main(loop):
        near, far = tcp_pair()
        with far:
            transport, protocol = await loop.create_connection(asyncio.Protocol, sock=near)
            transport.set_protocol(protocol := Recorder())
            alive = weakref.ref(protocol)
            del protocol
            transport.close()
            await turns()
            same((alive(), transport.get_protocol()), (None, None))

    run(new_loop, main)


def case_protocol_failure_closes_and_is_reported(new_loop):
    """An exception in data_received() reaches the handler and connection_lost()."""
    error = KeyError()

    class Faulty(Recorder):
        def data_received(self, data):
            raise error

    async def check(loop, near, far):
        seen = reports(loop)
        near.transport.write(b"x")
        await far.closed()
        same((far.lost, [context["exception"] for context in seen]), ([error], [error]))
        assert {"transport", "protocol"} <= set(seen[0]), seen

    on_both(new_loop, check, far=Faulty)


def case_protocol_reset_is_not_reported(new_loop):
    """A reset, met when reading or writing, goes to connection_lost() and nowhere else."""

    async def main(loop):
        for writing in (False, True):
            async with connection(loop) as (transport, protocol, peer):
                reset(peer)
                if writing:
                    transport.write(b"x")
                    same((transport.is_closing(), protocol.lost), (True, []))
                await protocol.closed()
                assert isinstance(protocol.lost[0], ConnectionError), protocol.lost

    run(new_loop, main)


def case_protocol_methods_are_looked_up_each_time(new_loop):
    """Replacing data_received on a live protocol takes effect."""

    async def check(loop, near, far):
        seen = []
        near.transport.write(b"old")
        await until(lambda: far.data, "the first message")
        far.data_received = seen.append
        near.transport.write(b"new")
        await until(lambda: seen or far.data != b"old", "the second message")
        same((seen, type(seen[0])), ([b"new"], bytes))

    on_both(new_loop, check)


def case_protocol_can_be_swapped_for_a_buffered_one(new_loop):
    """set_protocol() switches between the two kinds of protocol, in both directions."""

    class Buffered(Recorder, asyncio.BufferedProtocol):
        def get_buffer(self, sizehint):
            self.buffer = memoryview(bytearray(3))
            return self.buffer

        def buffer_updated(self, nbytes):
            self.data += self.buffer[:nbytes]

        data_received = None

    async def check(loop, near, far):
        for protocol in (Buffered(), far):
            far.transport.set_protocol(protocol)
            assert far.transport.get_protocol() is protocol
            near.transport.write(b"0123456789")
            await until(lambda p=protocol: p.data == b"0123456789", "the data")

    on_both(new_loop, check)


def case_protocol_bad_buffers_are_fatal(new_loop):
    """An empty or read-only buffer from get_buffer() closes the transport with an error."""

    class Faulty(Recorder, asyncio.BufferedProtocol):
        def get_buffer(self, sizehint):
            return self.buffer

    async def main(loop):
        seen = reports(loop)
        for buffer, kind in ((bytearray(), RuntimeError), (b"fixed", TypeError)):
            async with connection(loop, Faulty) as (_, protocol, peer):
                protocol.buffer = buffer
                peer.send(b"x")
                await protocol.closed()
                same((type(protocol.lost[0]), seen.pop()["exception"]), (kind, protocol.lost[0]))

    run(new_loop, main)


def case_transport_extra_info(new_loop):
    """Addresses, the socket and defaults are there, and Nagle's algorithm is off."""

    async def check(loop, near, far):
        info = near.transport.get_extra_info
        same(info("peername"), far.transport.get_extra_info("sockname"))
        same((info("unknown"), info("unknown", 5), info(name="x", default=6)), (None, 5, 6))
        for end in (near, far):
            sock = end.transport.get_extra_info("socket")
            assert isinstance(sock, asyncio.trsock.TransportSocket), type(sock)
            assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            assert not os.get_inheritable(sock.fileno()) and not os.get_blocking(sock.fileno())

    on_both(new_loop, check)


def case_transport_addresses_outlive_the_connection(new_loop):
    """sockname and peername can first be asked for after the connection is lost."""

    async def main(loop):
        async with connection(loop) as (transport, protocol, peer):
            expected = [peer.getpeername(), peer.getsockname()]
            await protocol.close()
            same([transport.get_extra_info(name) for name in ("sockname", "peername")], expected)
            assert "closed" in repr(transport), repr(transport)

    run(new_loop, main)


def case_transport_can_be_patched_and_weakly_referenced(new_loop):
    """Tests and frameworks set attributes on transports and keep weak references to them."""

    async def check(loop, near, far):
        assert weakref.ref(near.transport)() is near.transport
        with mock.patch.object(near.transport, "write") as write:
            near.transport.write(b"x")
        write.assert_called_once_with(b"x")
        near.transport.write(data=b"y")
        near.transport.writelines(list_of_data=[b"z"])
        await until(lambda: far.data == b"yz", "the data")

    on_both(new_loop, check)


def case_transport_descriptor_cannot_be_watched(new_loop):
    """add_reader() and its kin refuse a descriptor that a transport owns."""

    async def main(loop):
        async with connection(loop) as (transport, _, _):
            fd = transport.get_extra_info("socket").fileno()
            for add in (loop.add_reader, loop.add_writer):
                with raises(RuntimeError):
                    add(fd, int)
            for remove in (loop.remove_reader, loop.remove_writer):
                with raises(RuntimeError):
                    remove(fd)

    run(new_loop, main)


def case_transport_warns_of_many_writes_after_loss(new_loop):
    """Writing on and on to a lost connection is logged."""
    log = asyncio_log()

    async def main(loop):
        async with connection(loop) as (transport, protocol, _):
            await protocol.close()
            for _ in range(10):
                transport.write(b"x")

    run(new_loop, main)
    same({record.getMessage() for record in log}, {"socket.send() raised exception."})


def case_write_large_buffer_is_reusable(new_loop):
    """Changing or resizing a bytearray after write() does not change what is sent."""
    if sys.version_info >= (3, 12):
        faulty_in_asyncio(new_loop)

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            buffer = bytearray(8 << 20)
            transport.write(buffer)
            transport.writelines([memoryview(buffer)])
            buffer[-1] = 1
            buffer.clear()
            transport.close()
            assert await receive(peer) == bytes(16 << 20), "wrong bytes"

    run(new_loop, main)


def case_write_from_resume_writing(new_loop):
    """A producer that writes from resume_writing(), and closes there, loses nothing."""

    class Producer(Recorder):
        rounds = total = 0

        def resume_writing(self):
            self.rounds += 1
            self.total += fill(self.transport)
            if self.rounds == 3:
                self.resume_writing = int
                self.transport.close()

    async def main(loop):
        async with connection(loop, Producer) as (transport, protocol, peer):
            first = fill(transport)
            same(len(await receive(peer)), first + protocol.total)
            same((protocol.rounds, protocol.lost), (3, [None]))

    run(new_loop, main)


def case_protocol_failures_in_the_other_callbacks(new_loop):
    """connection_made() may fail and leave the connection open; connection_lost(), not leak it."""

    class Faulty(Recorder):
        def connection_made(self, transport):
            raise KeyError

        def connection_lost(self, exc):
            raise IndexError

    async def main(loop):
        seen = reports(loop)
        async with connection(loop, Faulty) as (transport, protocol, peer):
            peer.send(b"x")
            await until(lambda: protocol.data, "the data")
            transport.close()
            same(await receive(peer), b"")
        same([type(context["exception"]) for context in seen], [KeyError, IndexError])

    run(new_loop, main)


def case_transport_private_names_that_libraries_read(new_loop):
    """Libraries reach for the socket and the flags behind a transport."""

    async def main(loop):
        async with connection(loop) as (transport, protocol, peer):
            same(transport._sock.getsockname(), peer.getpeername())
            assert transport.get_extra_info("socket")._sock is transport._sock
            same((transport._protocol, transport._loop), (protocol, loop))
            same((transport._closing, transport._paused), (False, False))
            transport._extra["custom"] = 5
            same(transport.get_extra_info("custom"), 5)
            transport.max_size = 1
            protocol.data_received = protocol.events.append
            peer.send(b"ab")
            await until(lambda: protocol.events == [b"a", b"b"], "two reads")

    run(new_loop, main)


def case_transport_socket_can_be_handed_over(new_loop):
    """A duplicate of a transport's socket carries the connection on after abort()."""

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            duplicate = transport.get_extra_info("socket").dup()
            transport.abort()
            await turns()
            _, heir = await loop.connect_accepted_socket(Echo, duplicate)
            peer.send(b"ping")
            same(await receive(peer, 4), b"ping")
            await heir.close()

    run(new_loop, main)


def case_transport_inherits_a_patched_get_extra_info(new_loop):
    """Tests fake addresses by patching get_extra_info() on asyncio.BaseTransport."""

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            with mock.patch("asyncio.BaseTransport.get_extra_info", return_value=5) as patched:
                same(transport.get_extra_info("peername"), 5)
            patched.assert_called_once_with("peername")
            same(transport.get_extra_info("peername"), peer.getsockname())

    run(new_loop, main)
