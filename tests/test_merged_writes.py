"""Held writes leave in order, on time and whole."""

import asyncio
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import pytest
from support import python, tls_contexts

import pyloop


def unread(sock):
    return bool(select.select([sock], [], [], 0)[0])


def drain(sock):
    """Return what has arrived."""
    data = b""
    while unread(sock) and (chunk := sock.recv(1 << 20)):
        data += chunk
    return data


def hold(transport, peer, data=b"held"):
    """Write until `data` is seen to be held, and discard what came before it."""
    for _ in range(1000):
        for _ in range(150):
            transport.write(b"-")
        assert transport.get_write_buffer_size() == 0
        drain(peer)
        transport.write(data)
        if not unread(peer):
            return
    raise AssertionError("no write was ever held")


@asynccontextmanager
async def connection(factory=asyncio.Protocol):
    near, peer = socket.socketpair()
    transport, _ = await asyncio.get_running_loop().create_connection(factory, sock=near)
    del near  # writes are not held while the program has the socket
    with peer:
        yield transport, peer
        transport.abort()
        await asyncio.sleep(0)


def on_connection(test):
    async def main():
        async with connection() as (transport, peer):
            await test(transport, peer)

    def run():
        pyloop.run(main())

    return run


@on_connection
async def test_held_writes_leave_before_the_next_poll(transport, peer):
    hold(transport, peer)
    buffer = bytearray(3)
    for word in (b"one", b"two"):
        buffer[:] = word
        transport.write(buffer)
    transport.writelines([b"a", memoryview(b"b")])
    transport.write(b"L" * 20_000)
    transport.write(b"end")
    await asyncio.sleep(0)
    assert drain(peer) == b"heldonetwoab" + b"L" * 20_000 + b"end"


@pytest.mark.parametrize(
    "action",
    [
        lambda transport, _: transport.close(),
        lambda transport, _: transport.abort(),
        lambda transport, _: transport.write_eof(),
        lambda transport, _: transport.get_write_buffer_size(),
        lambda _, sock: sock.shutdown(socket.SHUT_WR),
        lambda _, sock: sock.fileno(),
    ],
)
def test_held_writes_leave_first(action):
    async def test(transport, peer):
        sock = transport.get_extra_info("socket")
        hold(transport, peer)
        action(transport, sock)
        assert drain(peer) == b"held"

    on_connection(test)()


@pytest.mark.parametrize(
    "action", [lambda sock: sock.fileno(), lambda sock: sock.shutdown(socket.SHUT_WR)]
)
def test_held_writes_leave_before_another_thread_uses_the_socket(action):
    async def test(transport, peer):
        sock = transport.get_extra_info("socket")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int).result()  # starting the thread could outlast the deadline
            hold(transport, peer)
            pool.submit(action, sock).result()
            assert drain(peer) == b"held"
        await asyncio.sleep(0)
        assert drain(peer) == b"" and not transport.is_closing()

    for _ in range(10):
        on_connection(test)()


@on_connection
async def test_order_holds_across_transports(transport, peer):
    twin = transport._sock.dup()  # the public way would end holding
    other, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=twin)
    del twin
    hold(transport, peer)
    for number in range(6):
        (other if number % 3 else transport).write(b"%d" % number)
    other.close()
    assert drain(peer) == b"held012345"


def test_batch_of_replies_arrives_while_a_later_callback_blocks():
    async def main():
        loop, arrived = asyncio.get_running_loop(), []
        async with AsyncExitStack() as stack:
            pairs = [await stack.enter_async_context(connection()) for _ in range(100)]

            def block():
                arrived.extend(select.select([peer], [], [], 30)[0] == [peer] for _, peer in pairs)

            for round in range(20):
                for transport, _ in pairs:
                    loop.call_soon(transport.write, b"%d" % round)
                loop.call_soon(block)
                await asyncio.sleep(0)
                assert [drain(peer) for _, peer in pairs] == [b"%d" % round] * 100
        return arrived

    assert pyloop.run(main()) == [True] * 2000


@on_connection
async def test_sendfile_follows_held_writes(transport, peer):
    with tempfile.TemporaryFile() as file:
        file.write(b"file")
        file.seek(0)
        hold(transport, peer)
        await asyncio.get_running_loop().sendfile(transport, file)
    assert drain(peer) == b"heldfile"


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@on_connection
async def test_fork_sends_held_writes_once(transport, peer):
    hold(transport, peer)
    if (child := os.fork()) == 0:
        try:
            transport.write(b"child")
            transport.get_write_buffer_size()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    await asyncio.sleep(0)
    assert drain(peer) == b"heldchild"


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@on_connection
async def test_forked_child_keeps_the_files_it_opens_in_place_of_the_inherited(transport, peer):
    hold(transport, peer)
    if (child := os.fork()) == 0:
        try:
            end = max(map(int, os.listdir("/proc/self/fd"))) + 1
            os.closerange(3, end)
            files = [os.open(os.devnull, os.O_RDONLY) for _ in range(3, end)]
            if os.fork() == 0:
                os._exit(0)
            os.wait()
            os._exit(not all(os.path.exists(f"/proc/self/fd/{file}") for file in files))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("high", [0, 1000, 65536])
def test_flow_control_and_order_with_a_slow_peer(high):
    events = []

    class Watcher(asyncio.Protocol):
        def pause_writing(self):
            events.append("pause")

        def resume_writing(self):
            events.append("resume")

    async def main():
        lines = [b"%d\n" % number for number in range(100_000)]
        async with connection(Watcher) as (transport, peer):
            transport.set_write_buffer_limits(high)
            for line in lines:
                transport.write(line)
            assert events == ["pause"]
            received = b""
            while transport.get_write_buffer_size() or unread(peer):
                received += drain(peer)
                await asyncio.sleep(0)
        assert received == b"".join(lines) and events == ["pause", "resume"]

    pyloop.run(main())


@on_connection
async def test_nothing_is_held_for_a_socket_that_the_program_kept(transport, peer):
    near, far = socket.socketpair()
    kept, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=near)
    with far:
        hold(transport, peer)
        kept.write(b"request")
        near.shutdown(socket.SHUT_WR)
        assert drain(far) == b"request"
        kept.close()


@pytest.mark.parametrize(
    "copy", [lambda sock: sock.dup(), lambda sock: socket.socket(fileno=os.dup(sock.fileno()))]
)
def test_nothing_is_held_once_the_program_has_taken_the_descriptor(copy):
    async def test(transport, peer):
        hold(transport, peer)
        with copy(transport.get_extra_info("socket")) as own:
            for _ in range(20):
                transport.write(b"head")
                own.send(b"body")
        assert drain(peer) == b"held" + b"headbody" * 20

    on_connection(test)()


@on_connection
async def test_write_to_a_peer_that_left_fails_at_once(transport, peer):
    near, far = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=near)
    del near
    far.close()
    await reader.read()
    hold(transport, peer)
    writer.write(b"late")
    with pytest.raises(ConnectionError):
        await writer.drain()


def test_failed_held_write_loses_the_connection():
    lost = []

    class Watcher(asyncio.Protocol):
        def connection_lost(self, error):
            lost.append(error)

    async def main():
        async with connection(Watcher) as (transport, peer):
            transport.pause_reading()
            hold(transport, peer)
            peer.close()
            transport.write(b"late")
            time.sleep(0.01)
            while not lost:
                await asyncio.sleep(0)

    pyloop.run(main())
    assert isinstance(lost[0], ConnectionError)


# Prints how long after the time written in it each reply was complete.
PEER = """
import socket, ssl, sys, time
sock = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
if sys.argv[2] == "True":
    sock = ssl._create_unverified_context().wrap_socket(sock)
for line in sock.makefile("rb"):
    if line.startswith(b"at"):
        print(time.monotonic() - float(line.split()[1]), flush=True)
"""


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
@pytest.mark.parametrize("with_gil", [False, True], ids=["sleeping", "with the GIL"])
def test_reply_arrives_while_its_callback_blocks(secure, with_gil):
    ctypes = pytest.importorskip("ctypes")
    sleep = (ctypes.PyDLL if with_gil else ctypes.CDLL)(None).sleep

    async def serve(reader, writer):
        for _ in range(5000):
            writer.write(b"warm\n")
        for piece in (b"at ", b"%f" % time.monotonic(), b"\n"):
            writer.write(piece)
        sleep(1)
        writer.close()

    async def main():
        context = tls_contexts()[0] if secure else None
        async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as server:
            command = [sys.executable, "-c", PEER, str(server.sockets[0].getsockname()[1])]
            return await asyncio.to_thread(subprocess.check_output, [*command, str(secure)])

    assert float(pyloop.run(main())) < 0.9


@on_connection
async def test_thread_ends_when_the_process_is_idle(transport, peer):
    def native_threads():
        return set(os.listdir("/proc/self/task")) - {
            str(t.native_id) for t in threading.enumerate()
        }

    before = native_threads()
    hold(transport, peer)
    assert native_threads() - before
    async with asyncio.timeout(30):
        while native_threads() - before:
            await asyncio.sleep(0.02)


def test_closing_the_loop_ends_the_thread_and_frees_its_descriptor():
    @on_connection
    async def be_busy(transport, peer):
        hold(transport, peer)
        during.extend(os.listdir("/proc/self/fd"))

    before, during = os.listdir("/proc/self/fd"), []
    be_busy()
    assert len(during) > len(before) >= len(os.listdir("/proc/self/fd"))


class Notes(asyncio.Protocol):
    def __init__(self):
        self.seen = []

    def data_received(self, data):
        self.seen.append(data)


async def send_result_to_a_busy_loop(transport, peer):
    hold(transport, peer)
    peer.send(b"first")
    while not transport.get_protocol().seen:
        await asyncio.sleep(0)
    hold(transport, peer)
    peer.send(b"result")


@pytest.mark.parametrize("has_timer", [False, True])
def test_a_busy_loop_soon_polls_again_and_always_before_a_timer(has_timer):
    async def main():
        loop, delays = asyncio.get_running_loop(), []
        async with connection(Notes) as (transport, peer):
            seen = transport.get_protocol().seen
            for _ in range(20):
                await send_result_to_a_busy_loop(transport, peer)
                if has_timer:
                    loop.call_later(0, seen.append, b"timeout")
                iterations = 0
                while len(seen) < 2 + has_timer:
                    iterations += 1
                    await asyncio.sleep(0)
                assert seen == [b"first", b"result", b"timeout"][: 2 + has_timer]
                seen.clear()
                delays.append(iterations)
        return delays

    # asyncio takes two iterations; a busy loop may leave out four polls.
    assert max(pyloop.run(main())) <= (2 if has_timer else 6)


def fall_due_as_the_poll_is_left_out(loop, expire, trial):
    loop.call_later(trial * 1e-8, expire)


def fall_due_during_the_batch(loop, expire, trial):
    pyloop.set_timeout(expire, 2)
    loop.call_soon(time.sleep, 0.003)


@pytest.mark.parametrize(
    ("start_timer", "trials"),
    [(fall_due_as_the_poll_is_left_out, 1000), (fall_due_during_the_batch, 20)],
)
def test_no_timer_overtakes_a_result_that_came_before_it_was_set(start_timer, trials):
    async def main():
        async with connection(Notes) as (transport, peer):
            seen = transport.get_protocol().seen
            expire = partial(seen.append, b"timeout")
            for trial in range(trials):
                await send_result_to_a_busy_loop(transport, peer)
                start_timer(asyncio.get_running_loop(), expire, trial)
                while len(seen) < 3:
                    await asyncio.sleep(0)
                assert seen == [b"first", b"result", b"timeout"]
                seen.clear()

    pyloop.run(main())


BURST = """
import asyncio, ctypes, select, socket, sys, pyloop
async def main():
    near, peer = socket.socketpair()
    transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=near)
    del near
    held = 0
    for _ in range(5000):
        transport.write(b"x")
        if select.select([peer], [], [], 0)[0]:
            peer.recv(10000)
        else:
            held += 1
    print(held > 0)
    transport.close()
pyloop.run(main())
"""


def test_merging_can_be_turned_off():
    assert python(BURST).stdout == "True\n"
    assert python(BURST, env={"PYLOOP_MERGE_WRITES": "0"}).stdout == "False\n"


@pytest.mark.parametrize("leave", ["sys.exit()", "ctypes.CDLL(None).exit(0)"])
def test_exit_sends_held_writes(leave):
    code = f"""
        import asyncio, ctypes, socket, sys, pyloop
        async def main():
            sock = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
            transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=sock)
            del sock
            for _ in range(5000):
                transport.write(b"x")
            {leave}
        pyloop.run(main())
    """  # noqa: E501
    with socket.create_server(("127.0.0.1", 0)) as listener:
        python(code, listener.getsockname()[1])
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            assert stream.read() == b"x" * 5000


def test_fork_after_another_thread_flushed_the_held_writes():
    code = """
        from test_merged_writes import *

        @on_connection
        async def flush_elsewhere(transport, peer):
            hold(transport, peer)
            thread = threading.Thread(target=transport.get_write_buffer_size)
            thread.start()
            thread.join()
            assert drain(peer) == b"held"

        flush_elsewhere()
        time.sleep(0.1)  # the sending thread ends, and frees the hold
        if os.fork() == 0:
            os._exit(0)
        assert os.wait()[1] == 0
    """
    python(code, env={"PYTHONPATH": os.pathsep.join(sys.path)})
