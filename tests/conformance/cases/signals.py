"""Signals, Ctrl-C and fork."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import socket
import threading
import time
from concurrent.futures import ProcessPoolExecutor

from _support import (
    HOST,
    PATIENCE,
    connection,
    get_busy,
    in_fork,
    raises,
    receive,
    run,
    same,
    until,
)


def send_soon(number):
    threading.Timer(0.1, os.kill, (os.getpid(), number)).start()


def case_signal_ctrl_c_cancels_the_main_task(new_loop):
    """Under asyncio.Runner, Ctrl-C cancels the main task and then raises KeyboardInterrupt."""
    seen = []

    async def main(loop):
        send_soon(signal.SIGINT)
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    start = time.monotonic()
    with raises(KeyboardInterrupt):
        run(new_loop, main)
    same(seen, ["cancelled"])
    assert time.monotonic() - start < PATIENCE, "Ctrl-C waited for a timer"


def case_signal_plain_handler_exception_escapes(new_loop):
    """An exception from a signal.signal() handler leaves an idle run_forever()."""

    class Shutdown(Exception):
        pass

    def handler(number, frame):
        raise Shutdown

    signal.signal(signal.SIGUSR1, handler)
    with contextlib.closing(new_loop()) as loop:
        loop.call_later(PATIENCE, loop.stop)
        with raises(Shutdown):
            send_soon(signal.SIGUSR1)
            loop.run_forever()


def case_signal_wakeup_fd_is_fed_while_running(new_loop):
    """The program's wakeup fd still hears of signals while a loop with no handlers runs."""
    near, far = socket.socketpair()

    async def main(loop):
        signal.raise_signal(signal.SIGUSR1)
        same(await receive(near, 1), bytes([signal.SIGUSR1]))

    with near, far:
        near.setblocking(False)
        far.setblocking(False)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.set_wakeup_fd(far.fileno())
        run(new_loop, main)
        signal.set_wakeup_fd(-1)


def case_signal_between_runs_is_delivered(new_loop):
    """A signal that arrives while the loop is stopped is handled by the next run."""
    seen = []
    with contextlib.closing(new_loop()) as loop:
        loop.add_signal_handler(signal.SIGUSR1, seen.append, "signal")
        loop.run_until_complete(asyncio.sleep(0))
        signal.raise_signal(signal.SIGUSR1)
        loop.run_until_complete(until(lambda: seen, "the signal"))
    same(seen, ["signal"])


def case_signal_uncatchable_is_refused(new_loop):
    """Asking to handle SIGKILL raises RuntimeError at once."""
    with contextlib.closing(new_loop()) as loop, raises(RuntimeError):
        loop.add_signal_handler(signal.SIGKILL, int)


async def exercise(loop):
    """Use signals, a thread, the resolver and a subprocess."""
    seen = []
    loop.add_signal_handler(signal.SIGUSR1, seen.append, "signal")
    signal.raise_signal(signal.SIGUSR1)
    await until(lambda: seen, "the signal")
    await loop.run_in_executor(None, int)
    assert await loop.getaddrinfo(HOST, 80)
    process = await asyncio.create_subprocess_shell("exit 7")
    same(await process.wait(), 7)


def case_fork_child_of_running_loop_starts_its_own(new_loop):
    """A child forked inside a running loop can run a new loop, and the parent carries on."""

    async def main(loop):
        await exercise(loop)
        in_fork(lambda: run(new_loop, exercise))
        await exercise(loop)

    run(new_loop, main)


def case_fork_child_replaces_inherited_loop(new_loop):
    """A pre-fork worker can close the loop it inherited and run a new one."""

    def worker():
        inherited.close()
        run(new_loop, exercise)

    with contextlib.closing(new_loop()) as inherited:
        inherited.run_until_complete(asyncio.sleep(0))
        in_fork(worker)


def case_fork_child_runs_loop_made_before_fork(new_loop):
    """A loop created before daemonising works in the child."""
    with contextlib.closing(new_loop()) as loop:
        in_fork(lambda: loop.run_until_complete(exercise(loop)))


def case_signal_handler_is_replaced_and_removed(new_loop):
    """The newest handler wins; removing it, or closing the loop, restores the default."""

    async def main(loop):
        seen = []
        for name in ("old", "new"):
            loop.add_signal_handler(signal.SIGINT, seen.append, name)
        loop.add_signal_handler(signal.SIGUSR1, int)
        signal.raise_signal(signal.SIGINT)
        await until(lambda: seen == ["new"], "the signal")
        same([loop.remove_signal_handler(signal.SIGINT) for _ in range(2)], [True, False])
        same(signal.getsignal(signal.SIGINT), signal.default_int_handler)

    run(new_loop, main)
    same((signal.getsignal(signal.SIGUSR1), signal.set_wakeup_fd(-1)), (signal.SIG_DFL, -1))


def case_signal_taken_by_another_thread(new_loop):
    """A signal that the kernel gives to another thread still wakes an idle loop."""

    async def main(loop):
        woken = asyncio.Event()
        loop.add_signal_handler(signal.SIGUSR1, woken.set)
        threading.Timer(0.02, signal.raise_signal, (signal.SIGUSR1,)).start()
        await woken.wait()

    run(new_loop, main)


def case_signal_storm_does_not_shorten_a_sleep(new_loop):
    """Signals with a plain handler neither end a sleep early nor keep it from ending."""

    async def main(loop):
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        start = time.monotonic()
        await asyncio.sleep(0.05)
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert time.monotonic() - start > 0.0499

    run(new_loop, main)


def case_signal_interrupts_callbacks_written_in_c(new_loop):
    """Ctrl-C ends a loop that is busy with callbacks that run no Python code."""
    with contextlib.closing(new_loop()) as loop, raises(KeyboardInterrupt):
        loop.add_writer(os.pipe()[1], int)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        loop.run_forever()


def case_fork_process_pool(new_loop):
    """A forking process pool works from a loop with open connections, which carry on."""

    async def main(loop):
        async with connection(loop) as (_, protocol, peer):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                assert await loop.run_in_executor(pool, os.getpid) != os.getpid()
            peer.send(b"x")
            await until(lambda: protocol.data, "data after the fork")

    run(new_loop, main)


def case_fork_does_not_repeat_writes(new_loop):
    """What was written just before a fork reaches the peer once."""

    async def main(loop):
        async with connection(loop) as (transport, _, peer):
            await get_busy(transport, peer)
            for _ in range(30):
                await asyncio.sleep(0)
                transport.write(b"a")
                transport.write(b"b")
            in_fork(lambda: run(new_loop, lambda loop: asyncio.sleep(0.01)))
            transport.close()
            same(await receive(peer), b"ab" * 30)

    run(new_loop, main)
