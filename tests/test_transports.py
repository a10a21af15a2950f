"""What the native paths add to the conformance cases: ownership, buffers and large transfers."""

import array
import asyncio
import os
import random
import socket
from contextlib import ExitStack, closing

import pytest
from support import tls_contexts

import pyloop

HOST = "127.0.0.1"


class Sink(asyncio.Protocol):
    def __init__(self):
        self.data = bytearray()
        self.lost = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.data += data

    def connection_lost(self, error):
        self.lost.set_result(error)


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
@pytest.mark.parametrize("seed", range(4))
def test_every_kind_and_size_of_write_arrives(secure, seed):
    generator = random.Random(seed)
    server_context, client_context = tls_contexts() if secure else (None, None)

    async def main():
        loop, sink, expected = asyncio.get_running_loop(), Sink(), bytearray()
        async with await loop.create_server(lambda: sink, HOST, 0, ssl=server_context) as server:
            transport, _ = await loop.create_connection(
                Sink, *server.sockets[0].getsockname(), ssl=client_context
            )
            for _ in range(150):
                data = generator.randbytes(4 * generator.choice([0, 1, 130, 4096, 7000, 90_000]))
                expected += data
                mutable = bytearray(data)
                forms = [data, mutable, memoryview(data), memoryview(mutable)]
                form = generator.choice([*forms, memoryview(array.array("i", data))])
                if generator.random() < 0.2:
                    transport.writelines(iter([data[:3], b"", memoryview(data)[3:]]))
                else:
                    transport.write(form)
                mutable[:] = bytes(len(data))
                if generator.random() < 0.2:
                    await asyncio.sleep(0)
            transport.close()
            assert await sink.lost is None
        assert sink.data == expected

    pyloop.run(main())


def test_socket_closed_under_a_transport_never_reaches_its_successor():
    async def main():
        near, far = socket.socketpair()
        transport, sink = await asyncio.get_running_loop().create_connection(Sink, sock=near)
        number = near.fileno()
        near.close()
        stranger, its_peer = socket.socketpair()
        with far, stranger, its_peer:
            assert stranger.fileno() == number
            transport.write(b"secret")
            assert isinstance(await sink.lost, OSError)
            stranger.send(b"own")
            assert its_peer.recv(100) == b"own"

    pyloop.run(main())


@pytest.mark.parametrize("ask", ["while open", "after the end"])
def test_accepted_connection_has_a_socket_whenever_it_is_asked(ask):
    async def main():
        sink = Sink()
        async with await asyncio.get_running_loop().create_server(lambda: sink, HOST, 0) as server:
            with socket.create_connection(server.sockets[0].getsockname()) as client:
                names = client.getpeername(), client.getsockname()
                while not hasattr(sink, "transport"):
                    await asyncio.sleep(0)
                info = sink.transport.get_extra_info
                if ask == "while open":
                    sock = info("socket")
                    assert (sock.getsockname(), sock.gettimeout()) == (names[0], 0)
                    assert not os.get_inheritable(sock.fileno())
            await sink.lost
            await asyncio.sleep(0)
        assert (info("sockname"), info("peername"), info("other", 1)) == (*names, 1)
        assert (info("socket").fileno(), info("socket").family) == (-1, socket.AF_INET)

    pyloop.run(main())


def test_failing_factory_closes_the_connection():
    async def main():
        async with await asyncio.get_running_loop().create_server(lambda: 1 / 0, HOST, 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            with closing(writer):
                return await reader.read()

    assert pyloop.run(main()) == b""


def test_kept_registration_does_not_outlive_its_socket():
    async def main():
        loop, numbers = asyncio.get_running_loop(), set()
        for round in range(5):
            near, far = socket.socketpair()
            with near, far:
                near.setblocking(False)
                numbers.add(near.fileno())
                for message in (b"a", b"%d" % round):
                    loop.call_soon(far.send, message)
                    assert await loop.sock_recv(near, 10) == message
                far.send(b"xy")  # a reader must hear of it for as long as any is left
                seen = []
                loop.add_reader(near, lambda near=near, seen=seen: seen.append(near.recv(1)))
                while len(seen) < 2:
                    await asyncio.sleep(0)
                loop.remove_reader(near)
                loop.call_soon(far.send, b"z")
                assert await loop.sock_recv(near, 10) == b"z"
        return len(numbers)

    assert pyloop.run(asyncio.wait_for(main(), 30)) == 1


def test_sock_calls_in_both_directions_at_once():
    async def main():
        loop, data = asyncio.get_running_loop(), os.urandom(5 << 20)

        async def receive(sock):
            received, buffer = bytearray(), bytearray(70_000)
            while len(received) < len(data):
                received += buffer[: await loop.sock_recv_into(sock, buffer)]
                if len(received) < len(data):
                    received += await loop.sock_recv(sock, 1 << 20)
            return received

        near, far = socket.socketpair()
        with near, far:
            near.setblocking(False)
            far.setblocking(False)
            sends = [loop.sock_sendall(sock, data) for sock in (near, far)]
            return (
                await asyncio.gather(receive(near), receive(far), *sends) == [data] * 2 + [None] * 2
            )

    assert pyloop.run(main())


@pytest.mark.parametrize("new_loop", [asyncio.SelectorEventLoop, pyloop.Loop])
def test_datagrams_interleave_with_what_they_schedule(new_loop):
    seen = []

    class Inbox(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            seen.append(data[0])
            if data[0] % 3 == 0:
                asyncio.get_running_loop().call_soon(seen.append, "soon")

    async def main():
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_datagram_endpoint(Inbox, local_addr=(HOST, 0))
        with closing(transport):
            for number in range(1, 8):
                transport.sendto(bytes([number]), transport.get_extra_info("sockname"))
            while len(seen) < 9:
                await asyncio.sleep(0.01)

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())
    assert seen == [1, 2, 3, "soon", 4, 5, 6, "soon", 7]


@pytest.mark.parametrize(
    ("family", "hosts"),
    [(socket.AF_INET, [HOST, HOST, "127.0.0.2"]), (socket.AF_INET6, ["::1"] * 2)],
)
def test_each_datagram_names_its_own_sender(family, hosts):
    class Mirror(asyncio.DatagramProtocol):
        def connection_made(self, transport):
            self.transport = transport

        def datagram_received(self, data, address):
            self.transport.sendto(repr(address).encode(), address)

    async def main(senders):
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_datagram_endpoint(Mirror, local_addr=(hosts[0], 0))
        with closing(transport):
            for sender in random.Random(0).choices(senders, k=50):
                sender.sendto(b"who", transport.get_extra_info("sockname"))
                assert await loop.sock_recv(sender, 99) == repr(sender.getsockname()).encode()

    with ExitStack() as stack:
        senders = [stack.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for _ in hosts]
        for sender, host in zip(senders, hosts, strict=True):
            try:
                sender.bind((host, 0))
            except OSError:
                pytest.skip(f"{host} is not an address of this machine")
            sender.setblocking(False)
        pyloop.run(asyncio.wait_for(main(senders), 30))


def test_datagrams_arrive_on_a_socket_that_misstates_its_family(tmp_path, monkeypatch):
    async def main(sock):
        loop, received = asyncio.get_running_loop(), asyncio.Queue()

        class Receiver(asyncio.DatagramProtocol):
            def datagram_received(self, data, address):
                received.put_nowait((data, address))

        transport, _ = await loop.create_datagram_endpoint(Receiver, sock=sock)
        with closing(transport):
            for name in (b"a", b"b"):
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                    sender.bind(name)
                    sender.sendto(name, "server")
                assert await received.get() == (name, name.decode())

    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind("server")
        sock = socket.fromfd(server.fileno(), socket.AF_INET, socket.SOCK_DGRAM)
        pyloop.run(asyncio.wait_for(main(sock), 30))


def test_close_during_sendfile_leaves_no_watcher(tmp_path):
    (tmp_path / "large").write_bytes(bytes(8 << 20))

    async def main():
        loop = asyncio.get_running_loop()
        near, far = socket.socketpair()
        number = near.fileno()
        transport, sink = await loop.create_connection(Sink, sock=near)
        with far, open(tmp_path / "large", "rb") as file:
            sending = asyncio.create_task(loop.sendfile(transport, file))
            await asyncio.sleep(0.01)
            transport.close()
            sending.cancel()
            await asyncio.wait([sending, sink.lost])
        return loop.remove_writer(number)

    assert pyloop.run(main()) is False


def test_tls_drain_with_no_buffer_allowed():
    server_context, client_context = tls_contexts()

    async def serve(reader, writer):
        with closing(writer):
            writer.write(await reader.readline())
            await reader.read()

    async def main():
        async with await asyncio.start_server(serve, HOST, 0, ssl=server_context) as server:
            address = server.sockets[0].getsockname()
            reader, writer = await asyncio.open_connection(*address, ssl=client_context)
            writer.write(b"ping\n")
            writer.transport.set_write_buffer_limits(0)
            await asyncio.wait_for(writer.drain(), 30)
            line = await reader.readline()
            writer.close()
            await writer.wait_closed()
            await asyncio.sleep(0.01)
        return line

    assert pyloop.run(main()) == b"ping\n"


@pytest.mark.parametrize("new_loop", [asyncio.SelectorEventLoop, pyloop.Loop])
def test_sendfile_behind_buffered_data_raises_the_send_s_error(new_loop, tmp_path):
    (tmp_path / "file").write_bytes(b"file")

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda *_: None)  # asyncio sets the error twice
        near, far = socket.socketpair()
        transport, sink = await loop.create_connection(Sink, sock=near)
        transport.write(bytes(8 << 20))
        loop.call_later(0.01, far.close)
        with open(tmp_path / "file", "rb") as file, pytest.raises(BrokenPipeError):
            await loop.sendfile(transport, file)
        await sink.lost

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())


@pytest.mark.parametrize("new_loop", [asyncio.SelectorEventLoop, pyloop.Loop])
def test_a_patched_connect_is_called(new_loop, monkeypatch):
    def refuse(sock, address):
        raise PermissionError(f"no network in this test: {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    with closing(new_loop()) as loop, pytest.raises(PermissionError, match="no network"):
        loop.run_until_complete(loop.create_connection(asyncio.Protocol, HOST, 9))
