"""Sockets: their order against Node's, their phases, liveness and back-pressure."""

import asyncio
import errno
import json
import random
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from support import python

import pyloop
from pyloop import net

HOST = "127.0.0.1"
HERE = Path(__file__).parent
SCENARIOS = re.findall(r"^  (\w+)\(\) {$", (HERE / "net_scenarios.js").read_text(), re.M)
DIFFERENT_BEFORE_NODE_26 = ["half_open"]  # the same events, in another order


async def serve(on_connection=None, **options):
    server = net.create_server(on_connection, **options).listen(0, HOST)
    await server.when("listening")
    return server


async def pair(**options):
    server = await serve(**options)
    client = net.connect(server.address().port, HOST)
    peer, _ = await pyloop.Promise.all([server.when("connection"), client.when("connect")])
    server.close()
    return client, peer


async def everything(connection):
    return b"".join([chunk async for chunk in connection])


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Node's major version, and each scenario's log from Node and from pyloop."""
    node = shutil.which("node") or pytest.skip("needs node")
    folder = tmp_path_factory.mktemp("net")
    theirs = subprocess.check_output([node, HERE / "net_scenarios.js", folder], timeout=60)
    ours = python(HERE / "net_scenarios.py", folder, env={"PYTHONWARNINGS": "error"})
    assert ours.stderr == ""
    version = subprocess.check_output([node, "--version"], text=True)
    return int(version[1:].split(".")[0]), json.loads(theirs), json.loads(ours.stdout)


@pytest.mark.parametrize("name", SCENARIOS)
def test_events_come_in_nodes_order(logs, name):
    version, theirs, ours = logs
    assert list(ours) == list(theirs) == SCENARIOS
    if version < 26 and name in DIFFERENT_BEFORE_NODE_26:
        assert sorted(ours[name]) == sorted(theirs[name])
    else:
        assert ours[name] == theirs[name]


def test_the_phase_of_each_event():
    phases = {}

    def watch(name, emitter):
        for event in ("listening", "connection", "connect", "data", "end", "finish", "close"):
            label = f"{name} {event}"
            emitter.on(
                event, lambda *_, label=label: phases.update({label: pyloop.current_phase()})
            )
        return emitter

    def main():
        def on_connection(peer):
            watch("peer", peer)
            server.close()

        def connect():
            watch("client", net.connect(server.address().port, HOST)).end("hello")

        server = watch("server", net.create_server(on_connection))
        server.listen(0, HOST, callback=connect)

    pyloop.run_script(main)
    assert phases == {
        "server listening": "main",
        "server connection": "poll",
        "client connect": "poll",
        "client finish": "pending",
        "peer data": "poll",
        "peer end": "poll",
        "peer finish": "pending",
        "server close": "pending",
        "peer close": "close",
        "client end": "poll",
        "client close": "close",
    }


@pytest.mark.parametrize("is_unix", [False, True])
async def test_a_large_echo_through_pipe(tmp_path, is_unix):
    data = random.Random(1).randbytes(8 << 20)
    server = net.create_server(lambda peer: peer.pipe(peer))
    await server.listen(*([tmp_path / "s"] if is_unix else [0, HOST])).when("listening")
    client = net.connect(*([server.address()] if is_unix else [server.address().port, HOST]))
    assert await everything(client.end(data)) == data
    await server.close().when("close")
    assert client.bytes_read == client.bytes_written == len(data)
    assert (list(tmp_path.iterdir()), server.connections, server.address()) == ([], 0, None)


async def test_an_async_listener_talks_to_an_asyncio_client():
    async def shout(peer):
        peer.end((await everything(peer)).upper())

    server = await serve(shout, allow_half_open=True)
    reader, writer = await asyncio.open_connection(*server.address()[:2])
    writer.write(b"hello")
    writer.write_eof()
    assert await reader.read() == b"HELLO"
    writer.close()
    await server.close().when("close")


async def test_a_peer_that_does_not_read_holds_back_the_writer():
    client, peer = await pair()
    assert (client.remote, peer.remote) == (peer.address(), client.address())
    assert client.write(bytes(32 << 20)) is False
    await asyncio.sleep(0.02)
    assert peer.bytes_read < 1 << 20 and client.writable_length > 0
    peer.resume()
    await client.drained()
    await pyloop.Promise.all([client.end().finished(), peer.finished()])
    assert peer.bytes_read == 32 << 20


async def test_an_encoding_set_late_covers_what_is_buffered():
    client, peer = await pair()
    client.write("añ".encode()[:2])
    await peer.when("readable")
    peer.set_encoding("utf-8")
    client.end("añ".encode()[2:])
    assert "".join([text async for text in peer]) == "añ"


async def test_a_listener_that_raises_does_not_drop_the_connection():
    loop, errors = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(type(context["exception"])))
    client, peer = await pair()
    peer.once("data", lambda _: 1 / 0)
    peer.once("data", lambda _: client.end("second"))
    client.write("first")
    while not errors:
        await asyncio.sleep(0.001)
    client.write("third")
    await peer.finished()
    assert (errors, peer.bytes_read) == ([ZeroDivisionError], 16)


async def test_a_reset_reaches_the_reader_and_a_stalled_writer():
    client, peer = await pair()
    errors = []
    client.write(bytes(32 << 20), errors.append)
    peer.destroy()
    with pytest.raises(ConnectionError) as caught:
        await everything(client)
    assert errors == [caught.value]


async def test_each_address_of_a_host_is_tried(monkeypatch):
    real = socket.getaddrinfo
    server = await serve(lambda peer: peer.end("found"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.2", server.address().port))

        def getaddrinfo(host, *args, **options):
            hosts = ["127.0.0.2", HOST] if host == "two.test" else [host]
            return [found for name in hosts for found in real(name, *args, **options)]

        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
        assert await everything(net.connect(server.address().port, "two.test")) == b"found"


def test_an_error_with_no_listener_raises():
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        port = deaf.getsockname()[1]
        with pytest.raises(ConnectionRefusedError, match=f"connect to {HOST} port {port}"):
            pyloop.run_script(net.connect, port, HOST)


def test_unreferenced_sockets_let_the_script_end_and_are_closed():
    seen = []

    async def main():
        server = await serve()
        client = net.connect(server.address().port, HOST)
        peer, _ = await pyloop.Promise.all([server.when("connection"), client.when("connect")])
        await pyloop.fs.stat(HERE)  # until the transports have started
        seen.extend([server.address().port, sorted(pyloop.active_resources())])
        assert not server.unref().has_ref() and server.ref().has_ref()
        for endpoint in (server, client, peer):
            endpoint.unref()

    pyloop.run_script(pyloop.async_function(main))
    assert seen[1] == ["TCPServerWrap", "TCPSocketWrap", "TCPSocketWrap"]
    socket.create_server((HOST, seen[0])).close()


def test_an_unreferenced_socket_still_sends_what_it_was_given():
    async def main():
        client, peer = await pair()
        peer.unref().resume()
        client.unref().write(bytes(16 << 20), written.append)

    written = []
    pyloop.run_script(pyloop.async_function(main))
    assert written == [None]


async def test_idle_timeout_and_options():
    client, _ = await pair()
    await client.set_timeout(1).when("timeout")
    client.set_keep_alive(True, 5000).set_no_delay(False)
    options = socket.TCP_KEEPIDLE, socket.TCP_NODELAY
    assert [client._socket.getsockopt(socket.IPPROTO_TCP, name) for name in options] == [5, 0]


@pytest.mark.parametrize("ticks", [0, 1])
async def test_destroy_while_connecting(ticks):
    server, events = await serve(), []
    client = net.connect(server.address().port, HOST, callback=lambda: events.append("connect"))
    pyloop.next_tick(client.destroy) if ticks else client.destroy()
    assert await client.when("close") is False
    assert events == [] and client.address() is None


async def test_misuse_is_named(tmp_path):
    server = await serve()
    with pytest.raises(RuntimeError, match="already listening"):
        server.listen(0, HOST)
    with pytest.raises(ValueError, match="65535"):
        net.create_server().listen(65536, HOST)
    with pytest.raises(TypeError, match="port as an int"):
        net.connect(str(server.address().port), HOST)
    (tmp_path / "taken").write_text("precious")
    error = await net.create_server().listen(tmp_path / "taken").when("error")
    assert (error.errno, (tmp_path / "taken").read_text()) == (errno.EADDRINUSE, "precious")


def test_a_server_outlives_a_shortage_of_descriptors():
    code = """
        import os, resource, socket, pyloop
        from pyloop import net
        async def main():
            server = net.create_server().listen(0, "127.0.0.1")
            await server.when("listening")
            with socket.create_connection(server.address()[:2]):
                limits = resource.getrlimit(resource.RLIMIT_NOFILE)
                resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
                print((await server.when("error")).strerror)
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)
                print(type(await server.when("connection")).__name__)
        pyloop.run(main())
    """
    assert python(code).stdout == "Too many open files\nSocket\n"


async def test_an_address_on_no_interface_is_an_error_event():
    with pytest.raises(socket.gaierror):
        await net.connect(1, "::1%missing").when("connect")
    server = net.create_server().listen(0, "::1%missing")
    with pytest.raises(socket.gaierror):
        await server.when("listening")
    await server.listen(0, HOST).when("listening")


async def test_bad_settings_are_refused_before_anything_is_made(tmp_path):
    server = net.create_server()
    for path in ("", f"{tmp_path}/a\0b", "\ud800"):
        for use in (server.listen, net.connect):
            with pytest.raises(ValueError):
                use(path)
    with pytest.raises(ValueError, match="backlog"):
        server.listen(0, HOST, backlog=2**40)
    with pytest.raises(ValueError, match="initial_delay_ms"):
        net.Socket().set_keep_alive(True, 86_400_000)
    assert not server.listening and not list(tmp_path.iterdir())
