"""The sock_*() methods, sendfile and address lookup."""

import asyncio
import contextlib
import errno
import os
import socket
import ssl
import tempfile
import time

from _support import (
    HOST,
    Recorder,
    connection,
    needs_ipv6,
    needs_linux,
    raises,
    receive,
    reset,
    run,
    same,
    tcp_pair,
    turns,
    udp_socket,
    until,
)


def case_sock_recv_after_cancel_keeps_its_reader(new_loop):
    """Cleaning up a cancelled sock_recv() does not unregister its successor."""

    async def main(loop):
        near, far = tcp_pair()
        with near, far:
            pending = asyncio.ensure_future(loop.sock_recv(near, 16))
            await asyncio.sleep(0.005)
            pending.cancel()
            loop.call_later(0.02, far.send, b"late")
            same(await loop.sock_recv(near, 16), b"late")

    run(new_loop, main)


def case_sock_cancelled_accept_loses_no_client(new_loop):
    """A client that connects after sock_accept() was cancelled goes to the next call."""

    async def main(loop):
        with socket.create_server((HOST, 0)) as listener:
            listener.setblocking(False)
            pending = asyncio.ensure_future(loop.sock_accept(listener))
            await asyncio.sleep(0.005)
            pending.cancel()
            await asyncio.wait([pending])
            with socket.create_connection(listener.getsockname()) as client:
                await asyncio.sleep(0.02)
                accepted, origin = await loop.sock_accept(listener)
                accepted.close()
                same(origin, client.getsockname())

    run(new_loop, main)


def case_sock_connect_ipv6_four_tuple(new_loop):
    """sock_connect() accepts a full IPv6 address tuple."""
    needs_ipv6()

    async def main(loop):
        with (
            socket.create_server(("::1", 0), family=socket.AF_INET6) as listener,
            socket.socket(socket.AF_INET6) as client,
        ):
            client.setblocking(False)
            await loop.sock_connect(client, listener.getsockname())
            same(client.getpeername(), listener.getsockname())

    run(new_loop, main)


def case_sock_sendto(new_loop):
    """sock_sendto() sends a datagram and returns its size."""

    async def main(loop):
        with udp_socket() as sender, udp_socket() as target:
            same(await loop.sock_sendto(sender, b"ping", target.getsockname()), 4)
            same(await receive(target, 4), b"ping")

    run(new_loop, main)


def case_sendfile_on_a_socket(new_loop):
    """sock_sendfile() sends the requested range and advances the file position."""
    content = os.urandom(1 << 20)

    async def main(loop):
        near, far = tcp_pair()
        with near, far, tempfile.TemporaryFile() as file:
            file.write(content)
            file.flush()
            reading = loop.create_task(receive(far, 900_000))
            same(await loop.sock_sendfile(near, file, 100, 900_000), 900_000)
            assert await reading == content[100:900_100], "wrong bytes"
            same(file.tell(), 900_100)

    run(new_loop, main)


def case_sendfile_keeps_order_with_writes(new_loop):
    """sendfile() goes out after buffered writes and before later ones."""
    head, content = os.urandom(6 << 20), os.urandom(1 << 20)

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            with tempfile.TemporaryFile() as file:
                file.write(content)
                file.seek(0)
                reading = loop.create_task(receive(peer))
                transport.write(head)
                same(await loop.sendfile(transport, file), len(content))
            transport.write(b"tail")
            transport.close()
            assert await reading == head + content + b"tail", "wrong bytes"

    run(new_loop, main)


def case_dns_keeps_ipv6_scope(new_loop):
    """getaddrinfo() keeps the scope of a numeric IPv6 address."""
    needs_linux()
    needs_ipv6()

    async def main(loop):
        options = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        found = await loop.getaddrinfo("::1%1", 80, **options)
        same(found[0][4], socket.getaddrinfo("::1%1", 80, **options)[0][4])

    run(new_loop, main)


def case_sock_number_is_reused_after_close(new_loop):
    """Sockets that are closed after use, and whose numbers come back, all work."""

    async def main(loop):
        for _ in range(5):
            near, far = tcp_pair()
            with near, far:
                loop.call_soon(far.send, b"x")
                same(await loop.sock_recv(near, 1), b"x")
            async with connection(loop) as (_, protocol, peer):
                peer.send(b"y")
                await until(lambda protocol=protocol: protocol.data, "the transport's data")

    run(new_loop, main)


def case_sock_finished_call_leaves_nothing_behind(new_loop):
    """After sock_recv(), the socket has no reader, wakes nobody and can go to a transport."""

    async def main(loop):
        near, far = tcp_pair()
        with far:
            loop.call_soon(far.send, b"ab")
            same(await loop.sock_recv(near, 1), b"a")
            start = time.process_time()
            await asyncio.sleep(0.1)
            assert time.process_time() - start < 0.05, "the idle loop burned CPU"
            same(loop.remove_reader(near), False)
            _, protocol = await loop.create_connection(Recorder, sock=near)
            await until(lambda: protocol.data == b"b", "the rest")
            await protocol.close()

    run(new_loop, main)


def case_sock_both_directions_at_once(new_loop):
    """One socket can wait in sock_sendall() and sock_recv_into() together."""
    content = os.urandom(8 << 20)

    async def drain(loop, sock):
        buffer, filled = memoryview(bytearray(len(content))), 0
        while filled < len(content):
            filled += await loop.sock_recv_into(sock, buffer[filled:])
        return buffer == content

    async def main(loop):
        near, far = tcp_pair()
        with near, far:
            sending = [loop.sock_sendall(sock, content) for sock in (near, far)]
            results = await asyncio.gather(*sending, drain(loop, near), drain(loop, far))
            same(results, [None, None, True, True])

    run(new_loop, main)


def case_sock_errors_are_raised(new_loop):
    """Refusals, resets, closed sockets and bad sizes raise what the socket would."""

    async def main(loop):
        with socket.socket() as unused, socket.socket() as client:
            unused.bind((HOST, 0))
            client.setblocking(False)
            with raises(ConnectionRefusedError):
                await loop.sock_connect(client, unused.getsockname())
        near, far = tcp_pair()
        with near:
            with raises(ValueError):
                await loop.sock_recv(near, -1)
            same(await loop.sock_recv(near, 0), b"")
            loop.call_soon(reset, far)
            with raises(ConnectionResetError):
                await loop.sock_recv(near, 1)
            with raises(BrokenPipeError):
                await loop.sock_sendall(near, b"x")
        with raises(OSError) as caught:
            await loop.sock_recv(near, 1)
        same(caught[0].errno, errno.EBADF)

    run(new_loop, main)


def case_sock_unsuitable_sockets_are_refused(new_loop):
    """An SSLSocket is a TypeError; in debug mode, a blocking socket is a ValueError."""

    async def main(loop):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with context.wrap_socket(socket.socket(), server_hostname=HOST) as sock, raises(TypeError):
            await loop.sock_sendall(sock, b"secret")
        with socket.socket() as sock, raises(ValueError):
            await loop.sock_recv(sock, 1)

    run(new_loop, main, debug=True)


def case_sock_subclass_methods_are_used(new_loop):
    """A socket subclass's recv() and send() are called, as proxy and test sockets need."""

    class Shouting(socket.socket):
        def recv(self, size):
            return super().recv(size).upper()

        def send(self, data):
            return super().send(bytes(data).upper())

    async def main(loop):
        near, far = tcp_pair()
        with Shouting(fileno=near.detach()) as near, far:
            near.setblocking(False)
            loop.call_soon(far.send, b"in")
            await loop.sock_sendall(near, b"out")
            same((await loop.sock_recv(near, 2), await receive(far, 3)), (b"IN", b"OUT"))

    run(new_loop, main)


def case_sock_calls_are_coroutines(new_loop):
    """sock_*() calls do nothing until awaited, and take keywords and create_task()."""

    async def main(loop):
        near, far = tcp_pair()
        with near, far:
            loop.sock_sendall(far, b"never").close()
            reading = loop.create_task(loop.sock_recv(sock=near, n=9))
            await loop.create_task(loop.sock_sendall(sock=far, data=b"sent"))
            same(await reading, b"sent")

    run(new_loop, main)


def case_sock_recvfrom_and_recvfrom_into(new_loop):
    """Both wait for a datagram and name its sender."""

    async def main(loop):
        with udp_socket() as sender, udp_socket() as target:
            buffer, origin = bytearray(9), sender.getsockname()
            for _ in range(2):
                loop.call_soon(sender.sendto, b"ping", target.getsockname())
            same(await loop.sock_recvfrom(target, 9), (b"ping", origin))
            same(await loop.sock_recvfrom_into(target, buffer, 2), (2, origin))
            same(buffer[:3], b"pi\0")

    run(new_loop, main)


def case_dns_matches_the_socket_module(new_loop):
    """Lookups give the socket module's results and errors, and go through its functions."""

    async def main(loop):
        for host, port in (("localhost", "80"), (HOST.encode(), None), (None, 80)):
            same(await loop.getaddrinfo(host, port), socket.getaddrinfo(host, port))
        numeric = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
        same(await loop.getnameinfo((HOST, 80), numeric), (HOST, "80"))
        with raises(socket.gaierror):
            await loop.getaddrinfo("localhost", 80, flags=socket.AI_NUMERICHOST)
        socket.getaddrinfo = lambda *_: "patched"
        same(await loop.getaddrinfo("localhost", 80), "patched")

    run(new_loop, main)


def case_sock_closed_under_a_waiting_call(new_loop):
    """Closing a socket and then cancelling its call spares the socket that gets its number."""

    async def main(loop):
        near, far = tcp_pair()
        with far:
            waiting = loop.create_task(loop.sock_recv(near, 1))
            await turns()
            near.close()
            waiting.cancel()
            await asyncio.wait([waiting])
            near, other = socket.socketpair()
            with near, other:
                near.setblocking(False)
                loop.call_later(0.002, other.send, b"x")
                same(await loop.sock_recv(near, 1), b"x")

    run(new_loop, main)


def case_sock_mixes_with_readers_and_plain_calls(new_loop):
    """sock_recv(), add_reader() and recv() can take turns on one socket, down to its EOF."""

    async def main(loop):
        near, far = tcp_pair()
        with near, far:
            loop.call_soon(far.send, b"abcd")
            same((await loop.sock_recv(near, 1), near.recv(1)), (b"a", b"b"))
            readable = asyncio.Event()
            loop.add_reader(near, readable.set)
            await readable.wait()
            loop.remove_reader(near)
            same(await loop.sock_recv(near, 9), b"cd")
            loop.call_soon(far.shutdown, socket.SHUT_WR)
            same([await loop.sock_recv(near, 9) for _ in range(2)], [b"", b""])

    run(new_loop, main)


def case_sock_moves_between_loops(new_loop):
    """A socket that waited on one loop can wait on another, and then on the first again."""
    near, far = tcp_pair()
    with near, far, contextlib.closing(new_loop()) as one, contextlib.closing(new_loop()) as two:
        for loop in (one, two, one):
            loop.call_later(0.002, far.send, b"x")
            same(loop.run_until_complete(loop.sock_recv(near, 1)), b"x")
