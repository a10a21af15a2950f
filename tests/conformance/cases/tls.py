"""TLS connections, upgrades and shutdown."""

import asyncio
import contextlib
import os
import socket
import ssl
import threading

from _support import (
    HOST,
    PATIENCE,
    Echo,
    Recorder,
    address,
    collect,
    needs_python,
    open_fds,
    raises,
    run,
    same,
    until,
)
from _tls import contexts


@contextlib.contextmanager
def threaded_server(context, serve):
    """Call serve(connection, stop) for one TLS client in a thread; yield the address."""
    stop = threading.Event()

    def accept():
        with contextlib.suppress(OSError):
            plain, _ = listener.accept()
            plain.settimeout(PATIENCE + 1)
            with context.wrap_socket(plain, server_side=True) as connection:
                serve(connection, stop)

    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(PATIENCE)
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield listener.getsockname()
        finally:
            stop.set()
            thread.join()


def case_tls_context_settings_are_honoured(new_loop):
    """Verification and ALPN follow the SSLContext that was passed in."""
    server_context, _ = contexts()
    server_context.set_alpn_protocols(["h2"])

    async def main(loop):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["h2"])
        async with await loop.create_server(Echo, HOST, 0, ssl=server_context) as server:
            with raises(ssl.SSLCertVerificationError):
                await loop.create_connection(Recorder, *address(server), ssl=context)
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
            transport, client = await loop.create_connection(
                Recorder, *address(server), ssl=context
            )
            same(transport.get_extra_info("ssl_object").selected_alpn_protocol(), "h2")
            await client.close()

    run(new_loop, main)


def case_tls_close_flushes_buffered_data(new_loop):
    """Everything written before close() reaches the peer, followed by a clean end."""
    server_context, client_context = contexts()
    content = os.urandom(6 << 20)

    async def main(loop):
        made = []
        factory = collect(Recorder, made)
        async with await loop.create_server(factory, HOST, 0, ssl=server_context) as server:
            transport, client = await loop.create_connection(
                Recorder, *address(server), ssl=client_context
            )
            transport.write(content)
            await client.close()
            await made[0].closed()
        assert made[0].data == content, f"{len(made[0].data)} of {len(content)} bytes arrived"
        same((client.lost, made[0].lost), ([None], [None]))

    run(new_loop, main)


def case_tls_shutdown_timeout(new_loop):
    """ssl_shutdown_timeout bounds close() when the peer never answers."""
    server_context, client_context = contexts()

    async def main(loop):
        _, client = await loop.create_connection(
            Recorder, *where, ssl=client_context, ssl_shutdown_timeout=0.1
        )
        await client.close()

    with threaded_server(server_context, lambda _, stop: stop.wait(2 * PATIENCE)) as where:
        run(new_loop, main)


def case_tls_unfinished_handshakes_leak_nothing(new_loop):
    """Clients that hang up or stay silent during the handshake cost no descriptors."""
    server_context, _ = contexts()

    async def main(loop):
        async with await loop.create_server(
            Echo, HOST, 0, ssl=server_context, ssl_handshake_timeout=0.1
        ) as server:
            before = open_fds()
            for _ in range(5):
                socket.create_connection(address(server)).close()
            with socket.create_connection(address(server)):
                await asyncio.sleep(0.05)
                await until(lambda: open_fds() <= before + 1, "the server to hang up")

    run(new_loop, main)


def case_tls_upgrade_twice(new_loop):
    """start_tls() upgrades a plain stream, and then again for TLS inside TLS."""
    server_context, client_context = contexts()

    async def serve(reader, writer):
        for _ in range(2):
            writer.write(await reader.readline())
            await writer.start_tls(server_context)
        writer.write(await reader.readline())
        await reader.read()
        writer.close()

    async def main(loop):
        async with await asyncio.start_server(serve, HOST, 0) as server:
            reader, writer = await asyncio.open_connection(*address(server))
            for _ in range(2):
                writer.write(b"upgrade\n")
                same(await reader.readline(), b"upgrade\n")
                await writer.start_tls(client_context, server_hostname=HOST)
            writer.write(b"inside\n")
            same(await reader.readline(), b"inside\n")
            writer.close()
            await writer.wait_closed()
            await asyncio.sleep(0.02)

    run(new_loop, main)


def case_tls_upgrade_keeps_buffered_hello(new_loop):
    """A server's start_tls() uses handshake bytes that its stream has already read."""
    needs_python(3, 14, 4)
    server_context, client_context = contexts()

    async def serve(reader, writer):
        await reader.readline()
        await asyncio.sleep(0.2)  # long enough for the client's hello to be buffered
        await writer.start_tls(server_context)
        writer.write(b"secure")
        writer.close()

    def visit(where):
        with socket.create_connection(where, PATIENCE) as plain:
            plain.sendall(b"preamble\n")
            with client_context.wrap_socket(plain, server_hostname=HOST) as secure:
                return secure.recv(16)

    async def main(loop):
        async with await asyncio.start_server(serve, HOST, 0) as server:
            same(await loop.run_in_executor(None, visit, address(server)), b"secure")

    run(new_loop, main)
