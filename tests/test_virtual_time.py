"""The virtual clock: when it jumps, when it keeps real speed, and how tests steer it."""

import asyncio
import gc
import math
import os
import socket
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyloop
from pyloop import _core
from pyloop.testing import DeadlockError, advance, new_virtual_loop, real_time, settle, spend

YEAR = 365 * 24 * 3600  # a test that waited for this in earnest would never end


def run(coro):
    return pyloop.run(coro, virtual_time=True)


def now():
    return asyncio.get_running_loop().time()


def on_virtual_time(test):
    return lambda: run(test())


@on_virtual_time
async def test_sleeps_and_timeouts_take_exactly_their_time():
    assert now() == 0
    for _ in range(3600):
        await asyncio.sleep(1)
    assert now() == 3600
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.sleep(math.inf), YEAR)
    assert now() == 3600 + YEAR


@given(st.lists(st.floats(0, 1e8), max_size=8))
def test_timers_run_in_order_and_never_early(delays):
    async def main():
        for delay in delays:
            due = now() + delay
            await asyncio.sleep(delay)
            assert now() == pytest.approx(due, abs=2e-9, rel=1e-15)
        loop, fired = asyncio.get_running_loop(), []
        deadlines = [now() + delay for delay in delays]
        for when in deadlines:
            loop.call_at(when, fired.append, when)
        await advance(1e8)
        assert fired == sorted(deadlines)

    run(main())


@on_virtual_time
async def test_a_deadline_between_nanoseconds_is_reached():
    await anyio.sleep(0.1)
    with anyio.move_on_after(0.2) as scope:  # it sets its timer again if time() is short
        await anyio.sleep_forever()
    assert scope.cancelled_caught and now() == 0.1 + 0.2


def test_node_timers_follow_the_clock():
    seen = []

    def script():
        ticker = pyloop.set_interval(lambda: seen.append(now()), 1_200_000)
        pyloop.set_timeout(pyloop.clear_interval, 3_600_001, ticker)
        pyloop.set_timeout(seen.append, 0, "timeout")
        pyloop.set_immediate(seen.append, "immediate")
        pyloop.set_timeout(seen.append, 4_000_000, "unreferenced").unref()
        return "result"

    assert pyloop.run_script(script, virtual_time=True) == "result"
    assert seen == ["immediate", "timeout", 1200, 2400, 3600]


def test_the_factory_serves_a_runner():
    with asyncio.Runner(loop_factory=new_virtual_loop) as runner:
        runner.run(asyncio.sleep(YEAR))
        runner.run(asyncio.sleep(1))
        loop = runner.get_loop()
    assert isinstance(loop, pyloop.Loop) and loop.time() == YEAR + 1


@on_virtual_time
async def test_the_clock_stands_still_while_anything_can_run():
    asyncio.get_running_loop().call_later(1e-6, int)
    for _ in range(2000):
        await asyncio.sleep(0)
    time.sleep(0.002)
    assert now() == 0


@on_virtual_time
async def test_spinning_until_a_timer_fires_ends():
    fired = []
    pyloop.set_timeout(fired.append, 1, True)
    while not fired:
        await asyncio.sleep(0)
    assert now() == pytest.approx(0.001, abs=1e-5)


async def run_child():
    child = await asyncio.create_subprocess_exec(sys.executable, "-S", "-c", "")
    await child.wait()


@pytest.mark.parametrize(
    "work",
    [
        lambda: asyncio.to_thread(time.sleep, 0.02),
        lambda: anyio.to_thread.run_sync(time.sleep, 0.02),
        lambda: anyio.to_thread.run_sync(time.sleep, 0.02, limiter=anyio.CapacityLimiter(1)),
        lambda: pyloop.queue_work(time.sleep, 0.02),
        run_child,
    ],
    ids=["executor", "anyio", "anyio-limiter", "pool", "subprocess"],
)
def test_jobs_run_at_real_speed_and_then_the_clock_jumps_again(work):
    async def main():
        began = time.monotonic()
        async with asyncio.timeout(60):
            await work()
        assert now() <= time.monotonic() - began
        await asyncio.sleep(YEAR)

    run(main())


@on_virtual_time
async def test_a_lookup_does_not_time_out_falsely():
    assert await asyncio.wait_for(asyncio.get_running_loop().getaddrinfo("localhost", 80), 60)


@pytest.mark.parametrize("spins", [False, True])
def test_a_slow_job_still_times_out(spins):
    async def main():
        release = threading.Event()
        job = asyncio.ensure_future(asyncio.to_thread(release.wait))
        began = time.monotonic()
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.03):
                while spins:
                    await asyncio.sleep(0)
                await asyncio.shield(job)
        release.set()
        assert time.monotonic() - began >= 0.03
        await job

    run(main())


@contextmanager
def later(function, *args):
    thread = threading.Timer(0.03, function, args)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return socket.create_connection(listener.getsockname()), listener.accept()[0]


@pytest.mark.parametrize("pair", [tcp_pair, socket.socketpair])
def test_peers_outside_the_loop_are_awaited(pair):
    async def main():
        (ours, theirs), (idle, idle_peer) = pair(), pair()
        reader, writer = await asyncio.open_connection(sock=ours)
        _, idle_writer = await asyncio.open_connection(sock=idle)
        with theirs, idle_peer, later(theirs.send, b"x"):
            assert await asyncio.wait_for(reader.read(1), 60) == b"x"
            writer.close()
            idle_writer.close()
        await asyncio.sleep(YEAR)

    run(main())


@on_virtual_time
async def test_a_pipe_from_outside_is_awaited():
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    source, sink = os.pipe()
    loop.add_reader(source, readable.set)
    with later(os.close, sink):
        await asyncio.wait_for(readable.wait(), 60)
    loop.remove_reader(source)
    os.close(source)


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_connections_within_the_loop_take_no_time(kind, tmp_path):
    payload = bytes(3_000_000)

    async def serve(reader, writer):
        await asyncio.sleep(YEAR)  # its transport stops reading meanwhile
        writer.write(await reader.readexactly(len(payload)))
        writer.close()

    async def main():
        if kind == "tcp":
            server = await asyncio.start_server(serve, "127.0.0.1")
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        else:
            server = await asyncio.start_unix_server(serve, tmp_path / "s")
            reader, writer = await asyncio.open_unix_connection(tmp_path / "s")
        async with server, asyncio.timeout(YEAR + 1):
            writer.write(payload)
            assert await reader.read() == payload
            writer.close()
        return now()

    assert run(main()) == YEAR


@pytest.mark.parametrize("pair", [tcp_pair, socket.socketpair])
def test_bare_sockets_within_the_loop_take_no_time(pair):
    async def main():
        loop = asyncio.get_running_loop()
        left, right = pair()

        async def write():
            for _ in range(5):  # Nagle's algorithm holds back the second of each two
                await loop.sock_sendall(left, b"a")
                await loop.sock_sendall(left, b"b")
                assert await asyncio.wait_for(loop.sock_recv(left, 1), 1) == b"!"
                await asyncio.sleep(YEAR)

        async def read():
            for _ in range(5):
                for expected in (b"a", b"b"):
                    assert await loop.sock_recv(right, 1) == expected
                await loop.sock_sendall(right, b"!")

        with left, right:
            left.setblocking(False)
            right.setblocking(False)
            await asyncio.gather(write(), read())
        return now()

    assert run(main()) == 5 * YEAR


@on_virtual_time
async def test_datagrams_within_the_loop_take_no_time():
    loop, received = asyncio.get_running_loop(), []

    class Receiver(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            received.append((data, now()))

    server, _ = await loop.create_datagram_endpoint(Receiver, local_addr=("127.0.0.1", 0))
    address = server.get_extra_info("sockname")
    client, _ = await loop.create_datagram_endpoint(Receiver, remote_addr=address)
    loop.call_later(YEAR, client.sendto, b"x")
    await advance(YEAR)
    assert received == [(b"x", YEAR)]
    client.close()
    server.close()


@on_virtual_time
async def test_real_time_waits_for_another_thread():
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    with real_time(), later(loop.call_soon_threadsafe, done.set):
        with real_time():
            time.sleep(0.01)
            assert now() >= 0.01
        await asyncio.wait_for(done.wait(), 60)
    await asyncio.sleep(YEAR)


@on_virtual_time
async def test_another_thread_may_end_real_time():
    block = real_time(asyncio.get_running_loop())
    block.__enter__()
    began = time.monotonic()
    with later(block.__exit__, None, None, None):
        await asyncio.sleep(YEAR)
        assert time.monotonic() - began >= 0.03


@on_virtual_time
async def test_stepping_by_hand():
    seen = []

    async def tick():
        while True:
            for _ in range(20):
                await asyncio.sleep(0)
            seen.append(now())
            await asyncio.sleep(10)

    task = asyncio.create_task(tick())
    await settle()
    assert (seen, now()) == ([0], 0)
    await advance(9)
    assert seen == [0]
    await advance(21)
    assert (seen, now()) == ([0, 10, 20, 30], 30)
    spend(25)
    assert seen == [0, 10, 20, 30]
    await settle()
    assert seen == [0, 10, 20, 30, 55]
    task.cancel()


def test_spent_time_makes_a_timer_win():
    seen = []

    def script():
        pyloop.set_timeout(seen.append, 0, "timeout")
        pyloop.set_immediate(seen.append, "immediate")
        spend(0.001)

    pyloop.run_script(script, virtual_time=True)
    assert seen == ["timeout", "immediate"]


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf, 1e300])
def test_bad_durations(seconds):
    async def main():
        with pytest.raises(ValueError, match="advance"):
            await advance(seconds)
        with pytest.raises(ValueError, match="spend"):
            spend(seconds)
        assert now() == 0

    run(main())


def test_steering_needs_virtual_time():
    async def main():
        with real_time():
            for step in (settle(), advance(1)):
                with pytest.raises(RuntimeError, match="virtual_time=True"):
                    await step

    pyloop.run(main())
    with pytest.raises(RuntimeError, match="virtual_time=True"):
        spend(1)
    with pytest.raises(RuntimeError, match="running loop"):
        real_time()


def test_a_deadlock_shows_every_stack():
    cleaned = []

    async def take_second(lock):
        await lock.acquire()

    async def take(first, second):
        async with first:
            await asyncio.sleep(5)
            try:
                await take_second(second)
            finally:
                cleaned.append(True)

    async def main():
        a, b = asyncio.Lock(), asyncio.Lock()
        async with asyncio.TaskGroup() as group:
            group.create_task(take(a, b), name="left")
            group.create_task(take(b, a), name="right")

    with pytest.raises(DeadlockError, match="deadlock at 5 s") as raised:
        run(main())
    text = str(raised.value)
    assert "'left'" in text and "'right'" in text and "in main" in text
    assert text.count("in take_second\n    await lock.acquire()") == 2
    assert cleaned == [True, True]


def test_a_script_can_deadlock():
    def script():
        return asyncio.ensure_future(asyncio.sleep(math.inf))

    with pytest.raises(DeadlockError, match="in sleep"):
        pyloop.run_script(script, virtual_time=True)


def test_a_forgotten_loop_is_collected():
    loop = new_virtual_loop()
    loop.call_later(1, print)
    reference = weakref.ref(loop)
    with pytest.warns(ResourceWarning):
        del loop
        gc.collect()
    gc.collect()  # the warning referred to it
    assert reference() is None


def test_the_native_clock_refuses_misuse():
    loop = new_virtual_loop()
    clock = loop._clock
    with pytest.raises(RuntimeError, match="only a new loop"):
        _core.Simulation(loop)
    with pytest.raises(TypeError):
        _core.Simulation(object())
    with pytest.raises(TypeError):
        clock.make_ready(object())
    with pytest.raises(OverflowError, match="146 years"):
        clock.move_to(2**80)
    loop.close()
    for misuse in (lambda: clock.poll(0), clock.take_ready, lambda: clock.follow(True)):
        with pytest.raises(RuntimeError):
            misuse()
    assert clock.timers() == clock.timeout_lists() == clock.watches() == []


def test_a_job_given_straight_to_an_executor_does_not_time_out():
    async def main():
        with ThreadPoolExecutor() as executor:
            await asyncio.wait_for(asyncio.wrap_future(executor.submit(time.sleep, 0.02)), 30)
        await asyncio.sleep(3600)
        return asyncio.get_running_loop().time()

    assert 3600 < pyloop.run(main(), virtual_time=True) < 3630


def test_arguments_of_the_wrong_type_are_named():
    with pytest.raises(TypeError, match="number of seconds"):
        pyloop.run(pyloop.testing.advance("1"), virtual_time=True)
    with pytest.raises(TypeError, match="takes an event loop"):
        pyloop.testing.real_time(5)
    with pytest.raises(TypeError, match="max_lag_ms"):
        pyloop.testing.explore(print, max_lag_ms="1")
