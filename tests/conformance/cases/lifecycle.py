"""Debug mode, threads, garbage collection and shutdown."""

import asyncio
import contextlib
import gc
import logging
import logging.handlers
import os
import socket
import sys
import sysconfig
import threading
import time
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

from _support import (
    HOST,
    PATIENCE,
    Recorder,
    address,
    connection,
    fill,
    needs_python,
    open_fds,
    raises,
    run,
    same,
    tcp_pair,
    until,
)


@contextlib.contextmanager
def recorded_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def case_debug_abandoned_async_generator(new_loop):
    """In debug mode, a generator dropped as its consumer returns is closed normally."""
    closed = []

    async def numbers():
        try:
            yield 1
            yield 2
        finally:
            closed.append(True)

    async def consume():
        source = numbers()
        await anext(source)

    async def main(loop):
        for _ in range(20):
            await loop.create_task(consume())
        await until(lambda: len(closed) == 20, "the generators to be closed")

    run(new_loop, main, debug=True)


def case_debug_slow_callback_names_the_coroutine(new_loop):
    """The slow-callback warning says which coroutine blocked the loop."""
    log = logging.handlers.BufferingHandler(1000)
    logging.getLogger("asyncio").addHandler(log)

    async def hog_the_loop():
        time.sleep(0.05)

    async def main(loop):
        loop.slow_callback_duration = 0.02
        await loop.create_task(hog_the_loop())

    run(new_loop, main, debug=True)
    messages = [record.getMessage() for record in log.buffer]
    assert any("hog_the_loop" in message for message in messages), messages


def case_debug_rejects_calls_from_other_threads(new_loop):
    """In debug mode, call_soon() and call_later() refuse to run in a foreign thread."""

    async def main(loop):
        with raises(RuntimeError):
            await loop.run_in_executor(None, loop.call_soon, int)
        with raises(RuntimeError):
            await loop.run_in_executor(None, loop.call_later, 1, int)

    run(new_loop, main, debug=True)


def case_thread_callbacks_are_all_delivered_in_order(new_loop):
    """call_soon_threadsafe() from several threads loses and reorders nothing."""

    async def main(loop):
        def feed(target):
            for number in range(2000):
                loop.call_soon_threadsafe(target.append, number)

        targets = [[] for _ in range(4)]
        await asyncio.gather(*(asyncio.to_thread(feed, target) for target in targets))
        assert all(target == list(range(2000)) for target in targets)

    sys.setswitchinterval(1e-5)
    run(new_loop, main)


def case_thread_loop_can_move_between_threads(new_loop):
    """A loop may be created, run and closed in different threads, one at a time."""
    with contextlib.closing(new_loop()) as loop, ThreadPoolExecutor(1) as pool:
        loop.run_until_complete(asyncio.sleep(0.001))
        same(pool.submit(loop.run_until_complete, asyncio.sleep(0.001, "ok")).result(), "ok")
        loop.run_until_complete(asyncio.sleep(0.001))
        pool.submit(loop.close).result()


def case_thread_two_loops_watch_one_descriptor(new_loop):
    """Loops in different threads can each watch the same descriptor."""
    near, far = socket.socketpair()

    async def main(loop):
        ready = asyncio.Event()
        loop.add_reader(near.fileno(), ready.set)
        await ready.wait()
        loop.remove_reader(near.fileno())

    with near, far, ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(run, new_loop, main) for _ in range(2)]
        time.sleep(0.05)
        far.send(b"x")
        for job in jobs:
            job.result()


def case_gc_unclosed_transport_warns_and_closes(new_loop):
    """A transport that outlives its loop is collected with a ResourceWarning and closed."""
    near, far = tcp_pair()
    with far, recorded_warnings() as caught:
        with contextlib.closing(new_loop()) as loop:
            loop.run_until_complete(loop.create_connection(Recorder, sock=near))
        del near, loop
        gc.collect()
        far.settimeout(PATIENCE)
        same(far.recv(1), b"")
    assert any(item.category is ResourceWarning for item in caught), "no ResourceWarning"


def case_gc_properly_closed_transport_is_silent(new_loop):
    """Closing a transport as the main task ends produces no ResourceWarning."""
    near, far = tcp_pair()

    async def main(loop):
        transport, _ = await loop.create_connection(Recorder, sock=near)
        transport.close()

    with far, recorded_warnings() as caught:
        run(new_loop, main)
        gc.collect()
    same([str(item.message) for item in caught if item.category is ResourceWarning], [])


def case_shutdown_default_executor_timeout(new_loop):
    """shutdown_default_executor(timeout) gives up on a stuck job with a RuntimeWarning."""
    needs_python(3, 13)
    release = threading.Event()
    with contextlib.closing(new_loop()) as loop, recorded_warnings() as caught:
        job = loop.run_in_executor(None, release.wait, PATIENCE)
        loop.run_until_complete(loop.shutdown_default_executor(0.05))
        gave_up = not job.done()
        release.set()
        loop.run_until_complete(job)
    assert gave_up, "the timeout was ignored"
    assert any(item.category is RuntimeWarning for item in caught), "no RuntimeWarning"


def case_shutdown_with_loop_in_daemon_thread(new_loop):
    """The interpreter exits cleanly while a daemon thread's loop is still handling events."""
    loop, ticking = new_loop(), threading.Event()

    def tick():
        ticking.set()
        loop.call_later(0.001, tick)

    class Straggler:
        def __del__(self, sleep=time.sleep):
            sleep(0.05)  # lets timers come due during finalisation

    sys.straggler = Straggler()
    loop.call_soon(tick)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    assert ticking.wait(PATIENCE)


def case_thread_call_races_with_close(new_loop):
    """call_soon_threadsafe() against a closing loop works or raises RuntimeError."""

    def pester(loop):
        with contextlib.suppress(RuntimeError):
            for _ in range(2000):
                loop.call_soon_threadsafe(int)

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            with contextlib.closing(new_loop()) as loop:
                jobs = [pool.submit(pester, loop) for _ in range(2)]
                loop.run_until_complete(asyncio.sleep(0))
            same([job.result() for job in jobs], [None, None])


def case_thread_busy_loop_lets_other_threads_run(new_loop):
    """A loop that is never idle, and runs no Python code, still gives up the GIL."""
    with contextlib.closing(new_loop()) as loop:
        loop.add_writer(os.pipe()[1], int)
        threading.Timer(0.02, loop.call_soon_threadsafe, (loop.stop,)).start()
        loop.run_forever()
        assert not loop.is_running()


def case_thread_gil_stays_off(new_loop):
    """On a free-threaded Python, using the loop does not turn the GIL on."""
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise unittest.SkipTest("needs a free-threaded Python")
    run(new_loop, lambda loop: asyncio.to_thread(int))
    assert not sys._is_gil_enabled()


def case_gc_many_loops_leak_no_descriptors(new_loop):
    """Loops that are used and closed give all their descriptors back."""

    async def main(loop):
        async with connection(loop):
            await asyncio.to_thread(int)

    run(new_loop, main)
    before = open_fds()
    for _ in range(20):
        run(new_loop, main)
    same(open_fds(), before)


def case_shutdown_with_everything_left_open(new_loop):
    """The interpreter exits cleanly with a loop, a server, a connection and a timer still open."""
    loop = sys.forgotten = new_loop()
    server = loop.run_until_complete(loop.create_server(Recorder, HOST, 0))
    transport, _ = loop.run_until_complete(loop.create_connection(Recorder, *address(server)))
    loop.call_later(60, int)
    assert fill(transport)
