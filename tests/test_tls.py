"""An established TLS connection behaves as on the standard loop, however its records arrive."""

import asyncio
import contextlib
import random
import socket
import ssl
import subprocess

import pytest
from support import tls_contexts

import pyloop

KIB = 1024
on_both_loops = pytest.mark.parametrize("run", [asyncio.run, pyloop.run], ids=["asyncio", "pyloop"])
on_both_versions = pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])


def client_context(version="TLSv1_3"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = ssl.TLSVersion[version]
    return context


class Recorder(asyncio.Protocol):
    def __init__(self):
        self.log = []

    def data_received(self, data):
        self.log.append(data)

    def eof_received(self):
        self.log.append("eof")

    def pause_writing(self):
        self.log.append("pause_writing")

    def resume_writing(self):
        self.log.append("resume_writing")

    def connection_lost(self, error):
        self.log.append(("lost", type(error), getattr(error, "reason", None)))


class BufferedRecorder(Recorder, asyncio.BufferedProtocol):
    def get_buffer(self, hint):
        self.buffer = memoryview(bytearray(10_000))
        return self.buffer

    def buffer_updated(self, size):
        self.log.append(bytes(self.buffer[:size]))


def received(log):
    return b"".join(event for event in log if isinstance(event, bytes))


class Peer:
    """The server's end, which decides what each of the client's reads gets."""

    def __init__(self, sock):
        self.sock, self.incoming, self.outgoing = sock, ssl.MemoryBIO(), ssl.MemoryBIO()
        self.engine = tls_contexts()[0].wrap_bio(self.incoming, self.outgoing, server_side=True)
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024 * KIB)

    def read(self):
        pieces = []
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while data := self.sock.recv(1024 * KIB):
                self.incoming.write(data)
        with contextlib.suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while data := self.engine.read(16 * KIB):
                pieces.append(data)
        return b"".join(pieces)

    def record(self, data):
        self.engine.write(data)
        return self.outgoing.read()

    def close_notify(self):
        with contextlib.suppress(ssl.SSLWantReadError):
            self.engine.unwrap()
        return self.outgoing.read()

    async def send(self, data):
        """Return how much the socket took, once the client has had its turn to read."""
        try:
            return self.sock.send(data)
        except BlockingIOError:
            return 0
        except ConnectionError:
            return len(data)
        finally:
            await self.turns()

    async def turns(self, count=4):
        loop = asyncio.get_running_loop()
        for _ in range(count):
            loop.add_reader(self.sock, int)  # so that a busy pyloop still polls on every turn
            loop.remove_reader(self.sock)
            await asyncio.sleep(0)

    async def send_all(self, data):
        while data:
            data = data[await self.send(data) :]


@contextlib.asynccontextmanager
async def connected(context=None, factory=Recorder):
    loop = asyncio.get_running_loop()
    near, far = socket.socketpair()
    peer = Peer(far)
    options = {"sock": near, "ssl": context or client_context(), "server_hostname": ""}
    connecting = asyncio.create_task(loop.create_connection(factory, **options))
    async with asyncio.timeout(20):
        with far:
            while not (connecting.done() and peer.engine.version()):
                peer.read()
                await peer.send(peer.outgoing.read())
            transport, protocol = connecting.result()
            try:
                yield transport, protocol.log, peer
            finally:
                transport.abort()
                await peer.turns()


def random_records(rng):
    kinds = [(1, 3, 4000), (1, 300, 1000), (1, 16 * KIB, 60), (16 * KIB - 1, 16 * KIB, 40)]
    return [
        rng.randbytes(rng.randint(least, most))
        for least, most, count in rng.choices(kinds, k=3)
        for _ in range(rng.randint(1, count))
    ]


def random_read_size(rng):
    edge = rng.choice([16 * KIB, 18 * KIB, 24 * KIB, 64 * KIB, 128 * KIB, 256 * KIB])
    return rng.choice([rng.randint(1, 6), rng.randint(1, edge), edge + rng.randint(-30, 30)])


ENDINGS = {
    "open": lambda peer: b"",
    "close_notify": Peer.close_notify,
    "close_notify, garbage": lambda peer: peer.close_notify() + b"\xff" * 100_000,
    "garbage": lambda peer: b"\xff" * 100_000,
    "bad record": lambda peer: peer.record(b"x" * 99)[:-16] + bytes(16) + peer.record(bytes(99999)),
    "half a record": lambda peer: peer.record(b"x" * 9999)[:5000],
}


async def read_at_random(seed, version, ending, meddles):
    rng = random.Random(seed)
    records = random_records(rng)
    async with connected(client_context(version)) as (transport, log, peer):
        wire = b"".join(map(peer.record, records)) + ENDINGS[ending](peer)
        other = BufferedRecorder()
        other.log, protocols = log, [transport.get_protocol(), other]
        while wire:
            wire = wire[await peer.send(wire[: random_read_size(rng)]) :]
            log.append(transport.is_closing() or transport.get_read_buffer_size())
            if meddles and not transport.is_closing():
                rng.choice([transport.pause_reading, transport.resume_reading])()
                transport.set_protocol(rng.choices(protocols, [3, 1])[0])
        transport.resume_reading()
        await peer.turns(300)
        peer.sock.shutdown(socket.SHUT_WR)
        await peer.turns(10)
        return list(log), b"".join(records)


@on_both_versions
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("meddles", [False, True], ids=["steady", "pauses and switches"])
def test_the_same_calls_for_the_same_reads(version, ending, meddles):
    for seed in range(8):
        log, sent = pyloop.run(read_at_random(seed, version, ending, meddles))
        assert log == asyncio.run(read_at_random(seed, version, ending, meddles))[0], seed
        assert sent.startswith(received(log))
        if ending in {"garbage", "bad record"}:
            assert [event[1] for event in log if isinstance(event, tuple)] == [ssl.SSLError]
        elif not meddles:
            assert received(log) == sent


@on_both_loops
@pytest.mark.parametrize("record_size", [1, 16 * KIB])
def test_a_read_delivers_every_record_that_it_completes(run, record_size):
    async def main():
        async with connected() as (_, log, peer):
            count = 150 * KIB // (record_size + 22)
            for held in (1, 4, 5, 6, record_size + 21):
                wire = b"".join(
                    peer.record(bytes([held % 256]) * record_size) for _ in range(count)
                )
                await peer.send_all(wire[:held])
                assert log == []
                await peer.send_all(wire[held:])
                assert received(log) == bytes([held % 256]) * record_size * count
                log.clear()

    run(main())


@on_both_loops
def test_a_read_that_yields_more_than_it_took(run):
    """Compressed records do. Few builds of OpenSSL make them, so more are slipped into the BIO."""
    data, context, extra = random.Random(0).randbytes(3000 * KIB), client_context(), []

    async def main():
        async with connected(context) as (transport, log, peer):
            first, rest = peer.record(b"first"), peer.record(data)
            extra.append(lambda: transport._ssl_protocol._incoming.write(rest))
            await peer.send(first)
            assert log == [b"first" + data]

    context._msg_callback = lambda *_: extra and extra.pop()()
    run(main())


@on_both_loops
@pytest.mark.parametrize("factory", [Recorder, BufferedRecorder])
def test_resuming_with_megabytes_waiting(run, factory):
    data = random.Random(0).randbytes(3000 * KIB)

    async def main():
        async with connected(factory=factory) as (transport, log, peer):
            transport.set_read_buffer_limits(len(data) * 2)
            transport.pause_reading()
            wire = peer.record(data)
            await peer.send_all(wire[:-100])
            assert log == []
            peer.sock.send(wire[-100:])
            asyncio.get_running_loop().call_soon(transport.resume_reading)
            await peer.turns(400)
            assert received(log) == data

    run(main())


@on_both_loops
@pytest.mark.parametrize("max_size", [1, 7, 20_000, 4096 * KIB])
def test_a_changed_size_of_the_sockets_reads_loses_nothing(run, max_size):
    data = random.Random(0).randbytes(min(max_size * 1000, 600 * KIB))

    async def main():
        async with connected() as (transport, log, peer):
            transport._ssl_protocol._transport.max_size = max_size
            await peer.send_all(peer.record(data) + peer.close_notify())
            while "eof" not in log:
                await peer.turns()
            assert received(log) == data

    run(main())


class KeptBufferRecorder(BufferedRecorder):
    """Has one bytearray, which it resizes between reads. asyncio fills that with wrong data."""

    def __init__(self):
        super().__init__()
        self.buffer = bytearray(40_000)

    def get_buffer(self, hint):
        return self.buffer

    def buffer_updated(self, size):
        super().buffer_updated(size)
        self.buffer.append(0)


@pytest.mark.parametrize("pauses", [False, True])
def test_a_bytearray_gets_every_record(pauses):
    async def main(rng):
        records = random_records(rng)
        async with connected(factory=KeptBufferRecorder) as (transport, log, peer):
            wire = b"".join(map(peer.record, records)) + peer.close_notify()
            while wire:
                wire = wire[await peer.send(wire[: random_read_size(rng)]) :]
                if pauses and not transport.is_closing():
                    rng.choice([transport.pause_reading, transport.resume_reading])()
            if not transport.is_closing():
                transport.resume_reading()
            while "eof" not in log:
                await peer.turns()
            assert received(log) == b"".join(records)

    for seed in range(8):
        pyloop.run(main(random.Random(seed)))


def test_a_buffer_of_wide_items_gets_every_record():
    class Wide(BufferedRecorder):
        def get_buffer(self, hint):
            return super().get_buffer(hint).cast("I")

    async def main():
        async with connected(factory=Wide) as (_, log, peer):
            await peer.send(b"".join(map(peer.record, [b"one", b"two", b"three"])))
            assert log == [b"onetwothree"]

    pyloop.run(main())


class OwnSocket(socket.socket):
    pass


@pytest.mark.parametrize("kind", [socket.socket, OwnSocket])
@pytest.mark.parametrize(("at_once", "layers"), [(True, 1), (False, 1), (True, 2)])
def test_a_bytearray_gets_every_record_however_tls_began(kind, at_once, layers):
    data = random.Random(0).randbytes(100 * KIB)

    async def serve(transport):
        loop = asyncio.get_running_loop()
        for _ in range(layers):
            transport = await loop.start_tls(
                transport, asyncio.Protocol(), tls_contexts()[0], server_side=True
            )
        transport.write(data)
        return transport

    async def main():
        loop, protocol, context = asyncio.get_running_loop(), KeptBufferRecorder(), client_context()
        near, far = socket.socketpair()
        other_end, _ = await loop.create_connection(asyncio.Protocol, sock=far)
        serving = asyncio.create_task(serve(other_end))
        options = {"ssl": context, "server_hostname": ""} if at_once else {}
        sock = kind(fileno=near.detach())
        first, _ = await loop.create_connection(lambda: protocol, sock=sock, **options)
        transport = first
        for _ in range(layers - at_once):
            transport = await loop.start_tls(transport, protocol, context)
        await serving
        while len(received(protocol.log)) < len(data):
            await asyncio.sleep(0.001)
        first.abort()
        other_end.abort()
        for _ in range(10):
            await asyncio.sleep(0)
        return received(protocol.log)

    assert pyloop.run(asyncio.wait_for(main(), 20)) == data


@on_both_loops
def test_a_buffer_that_falls_behind_pauses_the_socket(run):
    data = bytes(2000 * KIB)

    async def main():
        async with connected(factory=BufferedRecorder) as (transport, log, peer):
            transport.set_read_buffer_limits(64 * KIB)
            wire, most = peer.record(data), 0
            while len(received(log)) < len(data):
                wire = wire[await peer.send(wire) :]
                most = max(most, transport.get_read_buffer_size())
            assert 64 * KIB < most <= (64 + 256) * KIB

    run(main())


def test_the_protocols_max_size_limits_reads(monkeypatch):
    async def main():
        async with connected() as (_, log, peer):
            await peer.send_all(b"".join(peer.record(bytes(1000)) for _ in range(50)))
            await peer.turns(20)
            return list(log)

    monkeypatch.setattr(asyncio.sslproto.SSLProtocol, "max_size", 4096)
    assert pyloop.run(main()) == asyncio.run(main())


@on_both_loops
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (ssl.SSLObject, "read"),
        (ssl.SSLObject, "write"),
        (asyncio.sslproto.SSLProtocol, "_do_read"),
        (asyncio.sslproto.SSLProtocol, "buffer_updated"),
        (asyncio.sslproto.SSLProtocol, "_write_appdata"),
    ],
)
def test_a_patched_method_is_called(run, owner, name, monkeypatch):
    original, callers = getattr(owner, name), []

    def patched(self, *args):
        callers.append(self)
        return original(self, *args)

    async def main():
        async with connected() as (transport, log, peer):
            callers.clear()
            transport.write(b"ping")
            await peer.send(peer.record(b"pong"))
            assert (peer.read(), log) == (b"ping", [b"pong"])
            assert {transport._ssl_protocol, transport.get_extra_info("ssl_object")} & {*callers}

    monkeypatch.setattr(owner, name, patched)
    run(main())


class ReadsAhead:
    """Empties the BIO at every call, as an adapter for another TLS library does."""

    def __init__(self, incoming, outgoing, **options):
        self.incoming, self.taken = incoming, ssl.MemoryBIO()
        self.engine = client_context().wrap_bio(self.taken, outgoing, **options)

    def __getattr__(self, name):
        self.taken.write(self.incoming.read())
        return getattr(self.engine, name)


@on_both_loops
def test_an_engine_that_reads_ahead_gives_a_buffer_every_record(run):
    async def main():
        context = client_context()
        context.wrap_bio = ReadsAhead
        async with connected(context, BufferedRecorder) as (_, log, peer):
            await peer.send_all(peer.record(b"one") + peer.record(b"two") + peer.close_notify())
            assert log[:2] == [b"onetwo", "eof"]

    run(main())


@on_both_loops
@pytest.mark.parametrize("kind", [socket.socket, OwnSocket])
def test_a_subclass_of_the_protocol_may_set_itself_up_late(run, kind):
    class Late(asyncio.sslproto.SSLProtocol):
        def __init__(self):
            pass

        def connection_made(self, transport):
            super().__init__(asyncio.get_running_loop(), Recorder(), client_context(), None)
            super().connection_made(transport)

    async def main():
        near, far = socket.socketpair()
        with far:
            sock = kind(fileno=near.detach())
            transport, _ = await asyncio.get_running_loop().create_connection(Late, sock=sock)
            transport.abort()
            await asyncio.sleep(0)
            assert far.recv(1) == b"\x16"  # a handshake record

    run(main())


def released_view():
    with memoryview(b"gone") as view:
        return view


@pytest.mark.parametrize(
    "view", [memoryview(b"strided")[::2], released_view()], ids=["gaps", "gone"]
)
def test_writelines_fails_as_asyncios_on_an_unusable_view(view):
    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        async with connected() as (transport, log, peer):
            try:
                transport.writelines([b"first", view])
            except Exception as error:
                log.append(type(error))
            await peer.turns()
            return list(log)

    assert pyloop.run(main()) == asyncio.run(main())


@on_both_loops
def test_writelines_does_not_call_a_patched_write(run, monkeypatch):
    def write(self, data):
        self.writelines([data, b"!"])

    async def main():
        async with connected() as (transport, _, peer):
            transport.write(b"ping")
            await peer.turns()
            assert peer.read() == b"ping!"

    monkeypatch.setattr(asyncio.sslproto._SSLProtocolTransport, "write", write)
    run(main())


async def write_at_random(seed):
    rng = random.Random(seed)
    async with connected() as (transport, log, peer):
        sent, arrived = b"", b""
        for _ in range(20):
            size = rng.choice([0, 1, 999, 16 * KIB, 128 * KIB, 128 * KIB + 1, 600 * KIB])
            data = rng.randbytes(size)
            kind = rng.choice([bytes, bytearray, memoryview])
            if rng.random() < 0.5:
                transport.write(kind(data))
            else:
                transport.writelines(map(kind, [data[:9], data[9:]]))
            sent += data
            if rng.random() < 0.3:
                while len(arrived) < len(sent):
                    arrived += peer.read()
                    await peer.turns()
        transport.close()
        while len(arrived) < len(sent):
            arrived += peer.read()
            await peer.turns()
        assert arrived == sent
        assert log == ["pause_writing", "resume_writing"] * (len(log) // 2)


@on_both_loops
def test_writes_arrive_in_order_past_a_slow_reader(run):
    for seed in range(4):
        run(write_at_random(seed))


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=localhost -keyout -"
    path.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
    return path


@contextlib.asynccontextmanager
async def openssl_server(certificate):
    """Yield the port and the process, which prints what it receives and takes commands."""
    command = "openssl s_server -accept 127.0.0.1:0 -naccept 1 -cert"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    server = await asyncio.create_subprocess_exec(*command.split(), certificate, **pipes)
    try:
        async with asyncio.timeout(20):
            await server.stdout.readuntil(b"ACCEPT 127.0.0.1:")
            yield int(await server.stdout.readline()), server
    finally:
        with contextlib.suppress(ProcessLookupError):
            server.kill()
        await server.communicate()


async def printed(server, size):
    """Return that much of what the server received, which unlike its own words is not ASCII."""
    data = b""
    while len(data) < size and (more := await server.stdout.read(256 * KIB)):
        data += more.translate(None, bytes(range(128)))
    return data


def write_fresh(transport, data):
    transport.write(data)


def write_and_reuse(transport, data):
    transport.write(buffer := bytearray(data))
    buffer[:] = b"\x80"


def write_view_and_reuse(transport, data):
    with memoryview(bytearray(data)) as view:
        transport.write(view.cast("I"))
        view[:] = b"\x80" * len(data)


def write_lines_and_reuse(transport, data):
    transport.writelines(iter([buffer := bytearray(data[:-1]), data[-1:]]))
    buffer[:] = b"\x80"


@pytest.mark.parametrize(
    ("run", "write"),
    [
        (asyncio.run, write_fresh),  # it keeps the caller's buffer, and sends what that becomes
        (pyloop.run, write_fresh),
        (pyloop.run, write_and_reuse),
        (pyloop.run, write_view_and_reuse),
        (pyloop.run, write_lines_and_reuse),
    ],
    ids=["asyncio", "bytes", "bytearray", "memoryview", "writelines"],
)
@pytest.mark.parametrize("command", "rRkK")
def test_writes_while_the_keys_change(run, write, command, certificate):
    renegotiates = command in "rR"
    context = client_context("TLSv1_2" if renegotiates else "TLSv1_3")
    rng, not_ascii = random.Random(0), bytes(range(128, 256)) * 2

    def on_message(connection, direction, version, content, kind, data):
        if getattr(kind, "name", "") in {"HELLO_REQUEST", "KEY_UPDATE"} and direction == "read":
            changing.set()

    async def main():
        loop = asyncio.get_running_loop()
        async with openssl_server(certificate) as (port, server):
            transport, protocol = await loop.create_connection(
                Recorder, "127.0.0.1", port, ssl=context
            )
            for sizes in ([], [4, 300 * KIB, 100], [300 * KIB, 8, 128 * KIB], [16 * KIB]):
                if sizes:
                    changing.clear()
                    server.stdin.write(f"{command}\n".encode())
                    await changing.wait()  # which returns before the loop reads the answer
                pieces = [rng.randbytes(size).translate(not_ascii) for size in sizes or [4]]
                for piece in pieces:
                    write(transport, piece)
                sent = b"".join(pieces)
                if sizes and renegotiates:
                    assert transport.get_write_buffer_size() == len(sent)
                assert await printed(server, len(sent)) == sent
                assert transport.get_write_buffer_size() == 0
            server.stdin.write(b"done\n")
            while not received(protocol.log):
                await asyncio.sleep(0.001)
            assert received(protocol.log) == b"done\n"
            transport.abort()

    changing = asyncio.Event()
    context._msg_callback = on_message
    run(main())
