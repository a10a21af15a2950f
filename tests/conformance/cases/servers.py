"""Listening servers, on TCP and Unix sockets."""

import asyncio
import contextlib
import errno
import gc
import os
import resource
import socket
import sys
import tempfile
from pathlib import Path

from _support import (
    HOST,
    Echo,
    Recorder,
    address,
    collect,
    needs_ipv6,
    needs_linux,
    needs_python,
    open_fds,
    raises,
    receive,
    reset,
    run,
    same,
    turns,
    until,
)


def dial(where):
    client = socket.create_connection(where)
    client.setblocking(False)
    return client


async def check_echo(client):
    client.send(b"ping")
    same(await receive(client, 4), b"ping")


@contextlib.contextmanager
def descriptors_exhausted():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    fillers = []
    try:
        with contextlib.suppress(OSError):
            while True:
                fillers.append(os.dup(2))
        yield
    finally:
        for fd in fillers:
            os.close(fd)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def case_server_close_ends_serve_forever(new_loop):
    """Server.close() makes a running serve_forever() finish."""

    async def main(loop):
        server = await loop.create_server(Echo, HOST, 0)
        serving = loop.create_task(server.serve_forever())
        await asyncio.sleep(0.01)
        server.close()
        await until(serving.done, "serve_forever() to finish")

    run(new_loop, main)


def case_server_close_keeps_existing_clients(new_loop):
    """Server.close() stops accepting but leaves established connections working."""

    async def main(loop):
        made = []
        server = await loop.create_server(collect(Echo, made), HOST, 0)
        with dial(address(server)) as client:
            await check_echo(client)
            server.close()
            await asyncio.sleep(0.01)
            assert not server.is_serving()
            await check_echo(client)
        await made[0].closed()

    run(new_loop, main)


def case_server_close_and_abort_clients(new_loop):
    """close_clients() and abort_clients() disconnect established clients."""
    needs_python(3, 13)

    async def main(loop):
        async with await loop.create_server(Echo, HOST, 0) as server:
            for disconnect in (server.close_clients, server.abort_clients):
                with dial(address(server)) as client:
                    await check_echo(client)
                    disconnect()
                    same(await receive(client), b"")

    run(new_loop, main)


def case_server_keep_alive_option(new_loop):
    """create_server(keep_alive=True) turns on SO_KEEPALIVE."""
    needs_python(3, 13)

    async def main(loop):
        async with await loop.create_server(Echo, HOST, 0, keep_alive=True) as server:
            assert server.sockets[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    run(new_loop, main)


def case_server_is_an_abstract_server(new_loop):
    """A server passes isinstance(server, asyncio.AbstractServer)."""

    async def main(loop):
        async with await loop.create_server(Echo, HOST, 0) as server:
            assert isinstance(server, asyncio.AbstractServer), type(server)

    run(new_loop, main)


def case_server_survives_garbage_collection(new_loop):
    """A server and its connections keep working when the program holds no reference."""

    async def main(loop):
        where = address(await loop.create_server(Echo, HOST, 0))
        gc.collect()
        with dial(where) as client:
            await check_echo(client)
            gc.collect()
            await check_echo(client)

    run(new_loop, main)


def case_server_knows_peer_that_already_left(new_loop):
    """peername is known even if the client reset the connection before it was accepted."""
    needs_linux()
    seen = []

    class Spy(asyncio.Protocol):
        def connection_made(self, transport):
            seen.append(transport.get_extra_info("peername"))

    async def main(loop):
        async with await loop.create_server(Spy, HOST, 0) as server:
            client = dial(address(server))
            origin = client.getsockname()
            reset(client)
            await until(lambda: seen, "the connection")
            same(seen, [origin])

    run(new_loop, main)


def case_server_accepts_a_burst_in_few_turns(new_loop):
    """Waiting clients are accepted in batches, so a busy loop does not let them queue up."""

    async def main(loop):
        made, turns = [], 0
        async with await loop.create_server(collect(Recorder, made), HOST, 0) as server:
            with contextlib.ExitStack() as clients:
                for _ in range(80):
                    clients.enter_context(dial(address(server)))
                while len(made) < 80:
                    turns += 1
                    await asyncio.sleep(0)
            for protocol in made:
                await protocol.closed()
        assert turns <= 20, f"80 clients took {turns} turns of the loop"

    run(new_loop, main)


def case_server_out_of_descriptors_is_reported(new_loop):
    """Running out of descriptors in accept() reaches the exception handler."""

    async def main(loop):
        codes = []
        loop.set_exception_handler(lambda _, context: codes.append(context["exception"].errno))
        async with await loop.create_server(Echo, HOST, 0) as server:
            with dial(address(server)), descriptors_exhausted():
                await until(lambda: codes, "the error to be reported")
        same(codes[0], errno.EMFILE)

    run(new_loop, main)


def case_server_out_of_descriptors_keeps_waiting_client(new_loop):
    """A client that connects during a descriptor shortage is served once it is over."""

    async def main(loop):
        loop.set_exception_handler(lambda *_: None)
        async with await loop.create_server(Echo, HOST, 0) as server:
            with dial(address(server)) as client:
                with descriptors_exhausted():
                    await asyncio.sleep(0.1)
                await check_echo(client)

    run(new_loop, main)


async def check_unix_echo(loop, path):
    made = []
    async with await loop.create_unix_server(collect(Echo, made), path):
        transport, protocol = await loop.create_unix_connection(Recorder, path)
        transport.write(b"ping")
        await until(lambda: protocol.data == b"ping", "the echo")
        same(os.fsencode(transport.get_extra_info("peername")), os.fsencode(path))
        await protocol.close()
        await made[0].closed()


def case_unix_path_object_over_stale_socket(new_loop):
    """A Path works as an address, even if an earlier server left its socket file there."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "socket")
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(path))
        run(new_loop, lambda loop: check_unix_echo(loop, path))


def case_unix_socket_file_cleanup(new_loop):
    """Closing a server removes its socket file from Python 3.13 on, unless told not to."""

    async def survives(loop, **options):
        with tempfile.TemporaryDirectory() as directory:
            path = os.path.join(directory, "socket")
            async with await loop.create_unix_server(Echo, path, **options):
                pass
            await asyncio.sleep(0.01)
            return os.path.exists(path)

    async def main(loop):
        same(await survives(loop), sys.version_info < (3, 13))
        if sys.version_info >= (3, 13):
            assert await survives(loop, cleanup_socket=False)

    run(new_loop, main)


def case_server_deferred_start(new_loop):
    """With start_serving=False nobody is served until start_serving()."""

    async def main(loop):
        async with await loop.create_server(Echo, HOST, 0, start_serving=False) as server:
            same((server.is_serving(), server.get_loop()), (False, loop))
            with raises(ConnectionRefusedError):
                dial(address(server))
            await server.start_serving()
            await server.start_serving()
            with dial(address(server)) as client:
                await check_echo(client)
        same(server.sockets, ())

    run(new_loop, main)


def case_server_wait_closed_waits_for_clients(new_loop):
    """wait_closed() returns only when the server is closed and its last client is gone."""
    needs_python(3, 12, 1)

    async def main(loop):
        server = await loop.create_server(Echo, HOST, 0)
        with dial(address(server)) as client:
            await check_echo(client)
            server.close()
            waiting = loop.create_task(server.wait_closed())
            await turns()
            assert not waiting.done()
        await waiting

    run(new_loop, main)


def case_server_survives_a_failing_factory(new_loop):
    """A client whose protocol cannot be made is dropped, and the next one is served."""
    factories = [Echo, lambda: 1 / 0]

    async def main(loop):
        async with await loop.create_server(lambda: factories.pop()(), HOST, 0) as server:
            with dial(address(server)), dial(address(server)) as second:
                await check_echo(second)

    run(new_loop, main)


def case_server_port_sharing(new_loop):
    """A busy port is EADDRINUSE and leaks nothing, unless both servers ask for reuse_port."""

    async def main(loop):
        async with await loop.create_server(Echo, HOST, 0, reuse_port=True) as server:
            before = open_fds()
            with raises(OSError) as caught:
                await loop.create_server(Echo, *address(server))
            same((caught[0].errno, open_fds()), (errno.EADDRINUSE, before))
            (await loop.create_server(Echo, *address(server), reuse_port=True)).close()

    run(new_loop, main)


def case_server_listener_is_a_reader(new_loop):
    """remove_reader() on the listening socket stops accepting, and leaves the backlog alone."""

    async def main(loop):
        made = []
        async with await loop.create_server(collect(Echo, made), HOST, 0) as server:
            assert loop.remove_reader(server.sockets[0].fileno())
            with dial(address(server)):
                await asyncio.sleep(0.01)
        same(made, [])

    run(new_loop, main)


def case_server_ipv6_peer_and_local_address(new_loop):
    """An accepted IPv6 connection has four-tuple addresses, and local_addr is honoured."""
    needs_ipv6()

    async def main(loop):
        made = []
        async with await loop.create_server(collect(Echo, made), ["::1"], 0) as server:
            transport, client = await loop.create_connection(
                Recorder, *address(server), local_addr=("::1", 0)
            )
            await until(lambda: made and made[0].transport, "the connection")
            info = made[0].transport.get_extra_info
            same(info("peername"), transport.get_extra_info("sockname"))
            same(
                (info("sockname"), info("socket").family),
                (server.sockets[0].getsockname(), socket.AF_INET6),
            )
            await client.close()

    run(new_loop, main)


def case_unix_abstract_address(new_loop):
    """Linux's abstract socket names work."""
    run(new_loop, lambda loop: check_unix_echo(loop, f"\0pyloop-{os.urandom(8).hex()}"))
