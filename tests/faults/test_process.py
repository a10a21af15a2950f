"""Signal storms, forks and exits in the middle of traffic."""

import asyncio
import errno
import itertools
import os
import signal
import socket
import sys
import threading
import time
import traceback
import warnings

import pytest
from support import tls_contexts

import pyloop
from faults.gauges import HoldProbe
from faults.harness import HOST, KINDS, NOISE, SCALE, in_new_process, serving, until, use_everything
from pyloop import fs

STORM = """
import os, signal, sys, time
for _ in range(int(sys.argv[2])):
    for number in (signal.SIGUSR1, signal.SIGCHLD, signal.SIGPIPE) * 10:
        os.kill(int(sys.argv[1]), number)
    time.sleep(0.001)
"""


async def work_through_a_storm(path):
    loop, heard = asyncio.get_running_loop(), {}

    def hear(number, frame=None):
        heard[number] = heard.get(number, 0) + 1

    loop.add_signal_handler(signal.SIGUSR1, hear, signal.SIGUSR1)
    loop.add_signal_handler(signal.SIGTERM, hear, signal.SIGTERM)
    signal.signal(signal.SIGALRM, hear)  # which interrupts system calls
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    with pyloop.monitor_event_loop_delay(), pyloop.watch(60_000):
        for kind in KINDS:
            async with serving(kind) as service:
                arguments = "-Sc", STORM, str(os.getpid()), str(50 * SCALE)
                storm = await asyncio.create_subprocess_exec(sys.executable, *arguments)
                while storm.returncode is None:
                    await use_everything(service, path)
                    began = time.monotonic()
                    await asyncio.sleep(0.005)
                    assert time.monotonic() - began >= 0.005 - 1e-6
                assert storm.returncode == 0
    signal.setitimer(signal.ITIMER_REAL, 0)
    os.kill(os.getpid(), signal.SIGTERM)
    await until(lambda: signal.SIGTERM in heard)
    assert heard[signal.SIGTERM] == 1 and heard[signal.SIGUSR1] > 0 and heard[signal.SIGALRM] > 0


def test_a_storm_of_signals(tmp_path):
    in_new_process(work_through_a_storm, str(tmp_path / "file"))


async def keep_working(path, is_over=lambda: False, on_round=lambda: None, kind="protocol"):
    with pyloop.monitor_event_loop_delay(), pyloop.watch(60_000):
        async with serving(kind) as service:
            while True:
                await use_everything(service, path)
                on_round()
                if is_over():
                    return


def live_as_child(path):
    """Work on a new loop and leave, without returning to the parent's callback."""
    try:
        asyncio._set_running_loop(None)
        pyloop.run(keep_working(f"{path}.{os.getpid()}", lambda: True))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


async def fork_under_load(path):
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    is_over = threading.Event()
    load = asyncio.create_task(keep_working(path, is_over.is_set))
    async with serving("net") as service, HoldProbe() as probe:
        await use_everything(service, path + ".first")  # so that a child has nothing to import
        for _ in range(6 * SCALE):
            jobs = [pyloop.queue_work(time.sleep, 0.002), asyncio.to_thread(time.sleep, 0.002)]
            jobs = [asyncio.ensure_future(job) for job in jobs]
            await asyncio.sleep(0)
            assert any(probe.is_holding() for _ in range(200_000))
            if (pid := os.fork()) == 0:
                live_as_child(path)
            await asyncio.gather(*jobs)
            assert await asyncio.to_thread(os.waitpid, pid, 0) == (pid, 0)
    is_over.set()
    await load


def test_forks_under_load_repeat_no_write_and_deafen_nobody(tmp_path):
    in_new_process(fork_under_load, str(tmp_path / "file"))


def exit_beside_loops(path, port, rounds):
    """Leave loops at work in daemon threads. Each write is noted in a file after it was made."""
    progress, noted = threading.Semaphore(0), os.open(path, os.O_WRONLY | os.O_CREAT)

    async def write_on():
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_connection(asyncio.Protocol, HOST, port)
        for count in itertools.count(1):
            transport.write(NOISE[count - 1 : count])
            os.pwrite(noted, b"%10d" % count, 0)
            if count % 200 == 0:
                await asyncio.sleep(0.001)
            if count == 2000:
                progress.release()

    async def stream_on():
        while True:
            async for _ in fs.create_read_stream(__file__, high_water_mark=100):
                pass

    async def quietly(work):
        # Executors and the pool refuse new jobs, and the pool drops some, once exit has begun.
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        try:
            await work
        except Exception as error:
            is_refused = isinstance(error, RuntimeError) and "shutdown" in str(error)
            if not is_refused and getattr(error, "errno", None) != errno.ECANCELED:
                os.write(2, ascii(error).encode())  # in one piece, since the exit will not wait
        await asyncio.Event().wait()

    tls_contexts()  # now, because an exit removes the directory in which they are made
    working = threading.Semaphore(0)
    works = [write_on(), stream_on()]
    works += [keep_working(f"{path}.{k}", on_round=working.release, kind=k) for k in KINDS[::3]]
    for work in works:
        threading.Thread(target=pyloop.run, args=(quietly(work),), daemon=True).start()
    assert all(working.acquire(timeout=60) for _ in range(rounds)) and progress.acquire(timeout=60)


@pytest.mark.parametrize("rounds", range(2, 2 + 2 * SCALE))
def test_exit_with_loops_in_other_threads_loses_no_accepted_write(tmp_path, rounds):
    received = bytearray()

    def receive():
        with listener.accept()[0] as sock:
            while chunk := sock.recv(65536):
                received.extend(chunk)

    with socket.create_server((HOST, 0)) as listener:
        receiver = threading.Thread(target=receive, daemon=True)
        receiver.start()
        in_new_process(exit_beside_loops, str(tmp_path / "n"), listener.getsockname()[1], rounds)
        receiver.join()
    assert received == NOISE[: len(received)]
    assert len(received) >= int((tmp_path / "n").read_text())
