"""Datagram endpoints."""

import asyncio
import contextlib
import errno
import os
import socket
import sys
import tempfile

from _support import (
    HOST,
    Recorder,
    deaf_udp_socket,
    needs_ipv6,
    needs_python,
    raises,
    receive,
    reports,
    run,
    same,
    turns,
    udp_socket,
    until,
)


class Inbox(asyncio.DatagramProtocol):
    def __init__(self):
        self.messages = []
        self.errors = []

    def datagram_received(self, data, addr):
        self.messages.append((data, addr))

    def error_received(self, exc):
        self.errors.append(exc)


@contextlib.asynccontextmanager
async def endpoint(loop, **options):
    """Yield (transport, protocol, local address)."""
    options.setdefault("local_addr", (HOST, 0))
    transport, inbox = await loop.create_datagram_endpoint(Inbox, **options)
    with contextlib.closing(transport):
        yield transport, inbox, transport.get_extra_info("sockname")


def case_udp_empty_datagram_is_received(new_loop):
    """A datagram of length zero is delivered with its sender's address."""

    async def main(loop):
        async with endpoint(loop) as (_, inbox, here):
            with udp_socket() as sender:
                sender.sendto(b"", here)
                await until(lambda: inbox.messages, "the datagram")
                same(inbox.messages, [(b"", sender.getsockname())])

    run(new_loop, main)


def case_udp_sendto_host_name(new_loop):
    """sendto() takes a host name, as socket.sendto() does."""

    async def main(loop):
        async with endpoint(loop) as (transport, inbox, here):
            transport.sendto(b"ping", ("localhost", here[1]))
            await until(lambda: inbox.messages, "the datagram")

    run(new_loop, main)


def case_udp_failed_send_keeps_endpoint_open(new_loop):
    """An oversized datagram goes to error_received() and later sends still work."""

    async def main(loop):
        async with endpoint(loop) as (transport, inbox, here):
            transport.sendto(bytes(70_000), here)
            await until(lambda: inbox.errors, "the error")
            same(inbox.errors[0].errno, errno.EMSGSIZE)
            transport.sendto(b"ping", here)
            await until(lambda: inbox.messages, "data after the error")

    run(new_loop, main)


def case_udp_connected_endpoint_addresses(new_loop):
    """A connected endpoint knows both addresses and may name its peer in sendto()."""

    async def main(loop):
        with udp_socket() as peer:
            there = peer.getsockname()
            async with endpoint(loop, local_addr=None, remote_addr=there) as (transport, _, here):
                same((here[0], transport.get_extra_info("peername")), (HOST, there))
                transport.sendto(b"one")
                transport.sendto(b"two", there)
                same(await receive(peer, 6), b"onetwo")

    run(new_loop, main)


def case_udp_unix_socket_sends_to_a_path(new_loop):
    """An endpoint made from a Unix datagram socket sends to a path and reports the sender."""

    async def main(loop):
        with tempfile.TemporaryDirectory() as directory:
            path = os.path.join(directory, "socket")
            sock = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            sock.bind(path)
            async with endpoint(loop, local_addr=None, sock=sock) as (transport, inbox, _):
                transport.sendto(b"ping", path)
                await until(lambda: inbox.messages, "the datagram")
                same(inbox.messages, [(b"ping", path)])

    run(new_loop, main)


def case_udp_unix_local_address(new_loop):
    """create_datagram_endpoint() binds to a path given as local_addr."""

    async def main(loop):
        with tempfile.TemporaryDirectory() as directory:
            first, second = os.path.join(directory, "a"), os.path.join(directory, "b")
            async with (
                endpoint(loop, local_addr=first, family=socket.AF_UNIX) as (transport, _, _),
                endpoint(loop, local_addr=second, family=socket.AF_UNIX) as (_, inbox, _),
            ):
                transport.sendto(b"ping", second)
                await until(lambda: inbox.messages, "the datagram")
                same(inbox.messages, [(b"ping", first)])

    run(new_loop, main)


def case_udp_burst_keeps_boundaries_and_order(new_loop):
    """Datagrams of every size and buffer type arrive whole, in order and as bytes."""
    messages = [os.urandom(size) for size in (1, 65_507, 2, 1500, 9000)]

    async def main(loop):
        async with endpoint(loop) as (transport, inbox, here):
            for kind in (bytes, bytearray, memoryview):
                inbox.messages.clear()
                for message in messages:
                    transport.sendto(data=kind(message), addr=here)
                await until(lambda: len(inbox.messages) == 5, "the datagrams")
                assert inbox.messages == [(message, here) for message in messages]
                same({type(data) for data, _ in inbox.messages}, {bytes})
            with raises(TypeError):
                transport.sendto("text", here)

    run(new_loop, main)


def case_udp_empty_datagram_is_sent(new_loop):
    """sendto(b"") sends a datagram from Python 3.13 on."""
    needs_python(3, 13)

    async def main(loop):
        async with endpoint(loop) as (transport, inbox, here):
            transport.sendto(b"", here)
            await until(lambda: inbox.messages == [(b"", here)], "the datagram")

    run(new_loop, main)


def case_udp_refusal_reaches_error_received(new_loop):
    """A connected endpoint hears of a closed port, stays open, and refuses other addresses."""

    async def main(loop):
        with deaf_udp_socket() as peer:
            async with endpoint(loop, remote_addr=peer.getsockname()) as (transport, inbox, here):
                transport.sendto(b"x")
                await until(lambda: inbox.errors, "the error")
                same(
                    (type(inbox.errors[0]), transport.is_closing()), (ConnectionRefusedError, False)
                )
                with raises(ValueError):
                    transport.sendto(b"x", here)

    run(new_loop, main)


def case_udp_failing_protocol_keeps_the_endpoint(new_loop):
    """An exception in datagram_received() is reported, and later datagrams still come."""

    async def main(loop):
        seen = reports(loop)
        async with endpoint(loop) as (transport, inbox, here):
            inbox.datagram_received = lambda *_: 1 / 0
            for _ in range(2):
                transport.sendto(b"x", here)
            await until(lambda: len(seen) == 2, "both failures")
            assert not transport.is_closing()

    run(new_loop, main)


def case_udp_close_stops_a_burst(new_loop):
    """Nothing is delivered after datagram_received() closes the transport."""

    async def main(loop):
        async with endpoint(loop) as (transport, inbox, here):
            inbox.datagram_received = lambda *_: inbox.messages.append(transport.close())
            for _ in range(5):
                transport.sendto(b"x", here)
            await until(lambda: inbox.messages, "a datagram")
            await turns()
            same(len(inbox.messages), 1)

    run(new_loop, main)


def case_udp_full_socket_buffers_and_close_flushes(new_loop):
    """Datagrams that the kernel will not take yet are copied, pause the writer, and all leave."""

    class Sender(Recorder, Inbox):
        pass

    async def main(loop):
        near, far = socket.socketpair(type=socket.SOCK_DGRAM)
        near.bind(""), far.bind("")  # without a peer name, asyncio would call sendto(None)
        with far:
            far.setblocking(False)
            transport, sender = await loop.create_datagram_endpoint(Sender, sock=near)
            buffer = bytearray(4000)
            for number in range(200):
                buffer[0] = number
                transport.sendto(buffer)
            transport.close()
            same((sender.events, transport.get_write_buffer_size() > 0), (["pause"], True))
            same([(await loop.sock_recv(far, 5000))[0] for _ in range(200)], list(range(200)))
            await sender.closed()

    run(new_loop, main)


def case_udp_ipv6_and_socket_options(new_loop):
    """IPv6 senders are four-tuples; reuse_port and allow_broadcast reach the socket."""
    needs_ipv6()

    async def main(loop):
        options = {"local_addr": ("::1", 0), "reuse_port": True, "allow_broadcast": True}
        async with endpoint(loop, **options) as (transport, inbox, here):
            assert isinstance(transport, asyncio.DatagramTransport) or sys.version_info < (3, 12)
            for option in (socket.SO_REUSEPORT, socket.SO_BROADCAST):
                assert transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, option)
            transport.sendto(b"x", here[:2])
            await until(lambda: inbox.messages, "the datagram")
            same(inbox.messages, [(b"x", ("::1", here[1], 0, 0))])

    run(new_loop, main)
