"""queue_work(), the statistics, and jobs whose loop goes away."""

import asyncio
import contextvars
import gc
import os
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyloop
from pyloop import Promise, crypto, dns, fs, queue_work, thread_pool_stats


class Thing:
    pass


class Gate:
    """Keeps every thread of the pool busy until it is opened."""

    def __init__(self):
        size = thread_pool_stats().size
        self.open = (opened := threading.Event()).set
        all_in = threading.Barrier(size + 1)
        self.jobs = [queue_work(lambda: (all_in.wait(30), opened.wait(30))) for _ in range(size)]
        all_in.wait(30)


def is_set_soon(event):
    """Wait in steps: without a GIL, an object is freed only while the thread that made it runs."""
    return any(event.wait(0.01) for _ in range(3000))


def test_a_callback_runs_in_poll_and_keeps_the_script_alive():
    log = []

    def main():
        def on_done(*outcome):
            log.append((outcome, pyloop.current_phase()))

        assert queue_work(divmod, 7, 2, callback=on_done) is None
        log.append(pyloop.active_resources())

    pyloop.run_script(main)
    assert log == [["PoolJob"], ((None, (3, 1)), "poll")]


def test_ticks_drain_between_callbacks_of_one_poll():
    log = []

    def main():
        def on_done(error, number):
            log.append("callback")
            pyloop.next_tick(log.append, "tick")

        for number in range(20):
            queue_work(int, number, callback=on_done)

    pyloop.run_script(main)
    assert log == ["callback", "tick"] * 20


async def test_errors_keep_their_traceback():
    def fail():
        raise KeyError("lost")

    with pytest.raises(KeyError) as caught:
        await queue_work(fail)
    assert caught.traceback[-1].name == "fail"


def test_an_error_nobody_handles_ends_the_script():
    with pytest.raises(ZeroDivisionError):
        pyloop.run_script(queue_work, divmod, 1, 0)
    with pytest.raises(SystemExit):
        pyloop.run_script(lambda: queue_work(__import__("sys").exit, callback=print))


async def test_the_job_and_its_callback_see_the_submitters_context():
    name = contextvars.ContextVar("name")
    promise, resolve, _ = Promise.with_resolvers()
    name.set("submitter")
    queue_work(name.get, callback=lambda _, seen: resolve((seen, name.get())))
    name.set("later")
    assert await promise == ("submitter", "submitter")


async def test_bad_arguments_raise_at_once():
    with pytest.raises(TypeError, match="queue_work"):
        queue_work(3)
    with pytest.raises(TypeError, match="async def"):
        queue_work(asyncio.sleep, 1)
    with pytest.raises(TypeError, match=r"expected by read_file\(\), got 3"):
        fs.read_file("name", callback=3)
    assert "FSReqCallback" not in pyloop.active_resources()


@pytest.mark.parametrize(
    "function", [fs.read_file, fs.unlink, fs.create_read_stream, dns.lookup, pyloop.zlib.gzip]
)
def test_a_loop_is_needed(function):
    with pytest.raises(RuntimeError, match=rf"{function.__name__}\(\) needs a running pyloop"):
        function("name")


async def test_statistics():
    gate = Gate()
    extra = [queue_work(int) for _ in range(3)]
    during = thread_pool_stats()
    await asyncio.sleep(0.02)
    gate.open()
    await Promise.all(gate.jobs + extra)
    after = thread_pool_stats()
    assert (during.busy, during.queued, after.busy, after.queued) == (during.size, 3, 0, 0)
    assert after.completed - during.completed == during.size + 3
    assert after.total_wait_ms - during.total_wait_ms >= 3 * 20
    assert after.max_wait_ms >= 20


async def test_a_task_can_stop_waiting():
    gate = Gate()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(queue_work(int), 0.001)
    gate.open()
    await Promise.all(gate.jobs)


def test_closing_drops_queued_work_but_not_writes_and_does_not_wait(tmp_path):
    ran, freed = [], threading.Event()

    async def main():
        gate, thing = Gate(), Thing()
        weakref.finalize(thing, freed.set)
        queue_work(ran.append, "job", callback=ran.append)
        fs.write_file(tmp_path / "kept", "data", callback=ran.append)
        fs._calls.Job.FILE.submit(print, None, id, thing)
        return gate

    pyloop.run_script(fs.stat, tmp_path)
    gc.collect()
    descriptors = set(os.listdir("/proc/self/fd"))
    pyloop.run(main()).open()
    assert is_set_soon(freed)
    assert (ran, (tmp_path / "kept").read_text()) == ([], "data")
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_a_loop_that_is_collected_with_jobs_running_lets_them_go():
    opened, freed = threading.Event(), threading.Event()

    async def main():
        thing = Thing()
        weakref.finalize(thing, freed.set)
        queue_work(lambda _: opened.wait(30), thing)

    loop = pyloop.new_event_loop()
    loop.run_until_complete(main())
    with pytest.warns(ResourceWarning):
        del loop
        gc.collect()
    opened.set()
    assert is_set_soon(freed)


async def test_a_finished_job_keeps_nothing():
    thing = Thing()
    reference = weakref.ref(thing)
    assert await queue_work(lambda same: same, thing) is thing
    del thing
    await asyncio.sleep(0)
    assert reference() is None


async def test_a_result_is_freed_while_the_thread_that_made_it_is_idle():
    reference = weakref.ref(await queue_work(Thing))
    await asyncio.sleep(0)
    assert reference() is None


def test_loops_in_many_threads_share_the_pool():
    async def main(number):
        return await Promise.all([queue_work(pow, number, power) for power in range(200)])

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda number: pyloop.run(main(number)), range(8)))
    assert results == [[number**power for power in range(200)] for number in range(8)]


async def test_keys_match_the_published_vectors():
    key = await crypto.pbkdf2("password", b"salt", 2, 20, "sha1")  # RFC 6070
    assert key.hex() == "ea6c014dc72d6f8ccd1ed92ace1d41f0d8de8957"
    key = await crypto.scrypt("", bytearray(), 16, n=16, r=1)  # RFC 7914
    assert key.hex() == "77d6576238657b203b19ca42c18a0497"
    first, second = await Promise.all([crypto.random_bytes(32), crypto.random_bytes(32)])
    assert len(first) == 32 and first != second
    with pytest.raises(ValueError, match="unsupported"):
        await crypto.pbkdf2("password", "salt", 1, 20, "no such hash")
    with pytest.raises(TypeError, match="not int"):
        crypto.pbkdf2(1234, "salt", 1, 20, "sha1")


async def test_lookup(monkeypatch):
    def getaddrinfo(host, port, family, kind):
        if host != "known.test":
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        four, six = (socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_INET6, ("::1", 0, 0, 0))
        return [(f, kind, 6, "", place) for f, place in (four, four, six) if family in (0, f)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    assert await dns.lookup("known.test") == ("127.0.0.1", 4)
    assert await dns.lookup("known.test", family=6) == ("::1", 6)
    assert await dns.lookup("known.test", all=True) == [("127.0.0.1", 4), ("::1", 6)]
    assert await dns.lookup("::1") == ("::1", 6)
    with pytest.raises(socket.gaierror):
        await dns.lookup("unknown.test")
    for host in ("", "known.test\0.other.test"):
        with pytest.raises(ValueError, match="not a host name"):
            dns.lookup(host)


async def test_slow_lookups_leave_half_of_the_pool_free(monkeypatch):
    answer, entered = threading.Event(), threading.Semaphore(0)

    def getaddrinfo(*_):
        entered.release()
        answer.wait(30)
        return [(socket.AF_INET, 0, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    share = (thread_pool_stats().size + 1) // 2
    lookups = [dns.lookup("slow.test") for _ in range(share + 5)]
    assert all(entered.acquire(timeout=30) for _ in range(share))
    await fs.stat(".")
    assert (thread_pool_stats().busy, thread_pool_stats().queued) == (share, 5)
    assert pyloop.active_resources().count("GetAddrInfoReqWrap") == share + 5
    answer.set()
    assert await Promise.all(lookups) == [("127.0.0.1", 4)] * (share + 5)
