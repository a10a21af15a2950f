"""run_in_executor(), with the same expectations of asyncio's loop and of ours."""

import asyncio
import concurrent.futures
import contextvars
import gc
import os
import sys
import threading
import time
import traceback
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import python

import pyloop
from pyloop import _core

WAIT = 30


@pytest.fixture(params=["asyncio", "pyloop"])
def module(request):
    return request.param


@pytest.fixture
def loop(module):
    """A loop whose default executor already has a thread."""
    made = sys.modules[module].new_event_loop()
    made.set_debug(False)
    made.run_until_complete(made.run_in_executor(None, int))
    yield made
    pool = made._default_executor
    made.close()
    if pool is not None:
        pool.shutdown()


def call(loop, function, *args):
    return loop.run_until_complete(loop.run_in_executor(None, function, *args))


def is_collected(remains):
    """Collect until nothing remains; a worker may still be letting go of its job."""
    deadline = time.monotonic() + WAIT
    while remains() and time.monotonic() < deadline:
        time.sleep(0.01)
        gc.collect()
    return not remains()


def occupy(loop):
    """Block every worker; return the event that frees them, and their futures."""
    limit = loop._default_executor._max_workers
    gate, arrived = threading.Event(), threading.Semaphore(0)

    def block():
        arrived.release()
        return gate.wait(WAIT)

    futures = []
    for _ in range(limit):
        futures.append(loop.run_in_executor(None, block))
        assert arrived.acquire(timeout=WAIT)
    return gate, futures


def test_results_come_in_real_futures(loop):
    futures = [loop.run_in_executor(None, divmod, number, 7) for number in range(3000)]
    assert {type(future) for future in futures} == {asyncio.Future}
    assert loop.run_until_complete(asyncio.gather(*futures)) == [divmod(n, 7) for n in range(3000)]


def test_no_wake_up_is_lost_however_long_jobs_and_gaps_take(loop):
    """Worker and loop each spin for a moment before they sleep; these cross that moment."""

    def busy(microseconds):
        end = time.perf_counter() + microseconds / 1e6
        while time.perf_counter() < end:
            pass
        return microseconds

    async def main():
        for late in range(0, 120, 2):
            for job, gap in [(0, 0)] * 20 + [(late, 0)] + [(0, 0)] * 20 + [(0, late)]:
                assert await loop.run_in_executor(None, busy, job) == job
                busy(gap)

    loop.run_until_complete(asyncio.wait_for(main(), WAIT))


def test_a_job_starts_while_the_loop_is_blocked(loop):
    for _ in range(20):
        started = threading.Event()
        future = loop.run_in_executor(None, started.set)
        assert started.wait(WAIT)
        loop.run_until_complete(future)


def test_a_burst_of_blocking_jobs_gets_every_thread_and_no_more(loop):
    pool = loop._default_executor
    assert type(pool) is ThreadPoolExecutor
    limit = ThreadPoolExecutor()._max_workers
    gate, futures = occupy(loop)
    gate.set()
    loop.run_until_complete(asyncio.gather(*futures))
    barrier = threading.Barrier(limit, timeout=WAIT)

    def meet():
        barrier.wait()
        return threading.current_thread().name

    for _ in range(10):
        jobs = [loop.run_in_executor(None, meet) for _ in range(limit * 2)]
        names = loop.run_until_complete(asyncio.gather(*jobs))
        assert set(names) == {f"asyncio_{number}" for number in range(limit)}


def test_thread_locals_last_from_job_to_job(loop):
    local = threading.local()

    def count():
        local.count = getattr(local, "count", 0) + 1
        return threading.get_ident(), local.count

    seen = [call(loop, count) for _ in range(100)]
    assert sum(dict(seen).values()) == 100
    assert threading.get_ident() not in dict(seen)


def test_a_cancelled_job_does_not_start(loop):
    gate, futures = occupy(loop)
    ran = []
    jobs = [loop.run_in_executor(None, ran.append, number) for number in range(3)]
    assert loop._default_executor._work_queue.qsize() == 3
    jobs[1].cancel()
    loop.run_until_complete(asyncio.sleep(0))
    gate.set()
    loop.run_until_complete(asyncio.gather(jobs[0], jobs[2], *futures))
    assert sorted(ran) == [0, 2]


@pytest.mark.parametrize(
    ("raised", "caught"),
    [
        (ValueError, ValueError),
        (KeyboardInterrupt, KeyboardInterrupt),
        (SystemExit, SystemExit),
        (TimeoutError, TimeoutError),
        (concurrent.futures.CancelledError, asyncio.CancelledError),
        (concurrent.futures.InvalidStateError, asyncio.InvalidStateError),
    ],
)
def test_errors(loop, raised, caught):
    def fail():
        raise raised("why")

    future = loop.run_in_executor(None, fail)
    loop.run_until_complete(asyncio.wait([future]))
    error = future.exception()
    assert (type(error), error.args, future.cancelled()) == (caught, ("why",), False)
    if raised is ValueError:
        assert traceback.extract_tb(error.__traceback__)[-1].name == "fail"
    assert call(loop, sys.exception) is None


def test_stop_iteration(loop):
    reported = loop.create_future()
    loop.set_exception_handler(lambda _, context: reported.set_exception(context["exception"]))
    future = loop.run_in_executor(None, next, iter(()))
    outcome = (future, RuntimeError) if sys.version_info >= (3, 12) else (reported, TypeError)
    with pytest.raises(outcome[1], match="StopIteration"):
        loop.run_until_complete(outcome[0])


def test_something_that_cannot_be_called_fails_in_the_future(loop):
    future = loop.run_in_executor(None, 5)
    with pytest.raises(TypeError, match="not callable"):
        loop.run_until_complete(future)


def test_debug_mode_refuses_coroutine_functions(loop):
    loop.set_debug(True)
    with pytest.raises(TypeError, match="coroutines cannot"):
        loop.run_in_executor(None, asyncio.sleep)


def test_other_executors_are_used(loop):
    def name():
        return threading.current_thread().name

    own = loop._default_executor
    with ThreadPoolExecutor(1, "explicit") as pool:
        assert loop.run_until_complete(loop.run_in_executor(pool, name)) == "explicit_0"
    loop.set_default_executor(ThreadPoolExecutor(1, "custom"))
    assert [call(loop, name) for _ in range(3)] == ["custom_0"] * 3
    assert own.submit(name).result(WAIT).startswith("asyncio_")
    own.shutdown()


def test_jobs_of_other_executors_fail_and_are_cancelled_alike(loop):
    gate, ran = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        loop.run_in_executor(pool, gate.wait, WAIT)
        loop.run_in_executor(pool, ran.append, 1).cancel()
        failing = loop.run_in_executor(pool, int, "x")
        loop.call_soon(gate.set)
        with pytest.raises(ValueError, match="invalid literal"):
            loop.run_until_complete(failing)
    assert (ran, getattr(loop, "_holds", {})) == ([], {})


@pytest.mark.parametrize("on_class", [True, False])
def test_a_patched_submit_is_used(loop, monkeypatch, on_class):
    pool = loop._default_executor
    submit = pool.submit
    target = ThreadPoolExecutor if on_class else pool
    monkeypatch.setattr(target, "submit", lambda *args: submit(str, args[-1]))
    assert call(loop, abs, -1) == "-1"


def test_shutdown_finishes_queued_jobs_and_refuses_more(loop):
    gate, _ = occupy(loop)
    queued = loop.run_in_executor(None, abs, -1)
    loop.call_soon(gate.set)
    loop.run_until_complete(loop.shutdown_default_executor())
    assert queued.result() == 1
    assert not any(thread.is_alive() for thread in loop._default_executor._threads)
    with pytest.raises(RuntimeError, match="shutdown has been called"):
        loop.run_in_executor(None, int)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="no timeout before 3.12")
def test_shutdown_timeout(loop):
    gate, _ = occupy(loop)
    with pytest.warns(RuntimeWarning, match="did not finish"):
        loop.run_until_complete(loop.shutdown_default_executor(0.01))
    gate.set()


def test_shutting_the_pool_down_can_cancel_queued_jobs(loop):
    gate, futures = occupy(loop)
    queued = loop.run_in_executor(None, int)
    loop._default_executor.shutdown(wait=False, cancel_futures=True)
    with pytest.raises(RuntimeError, match="after shutdown"):
        loop.run_in_executor(None, int)
    gate.set()
    loop.run_until_complete(asyncio.wait([queued, *futures]))
    assert queued.cancelled()


def test_queued_jobs_run_after_close(loop):
    gate, _ = occupy(loop)
    ran, pool = threading.Event(), loop._default_executor
    future = loop.run_in_executor(None, ran.set)
    loop.close()
    with pytest.raises(RuntimeError, match="closed"):
        loop.run_in_executor(None, int)
    gate.set()
    pool.shutdown()
    assert ran.is_set()
    assert not future.done()


def test_an_idle_worker_keeps_nothing(loop):
    variable = contextvars.ContextVar("variable")
    alive = weakref.WeakSet()

    class Thing:
        def __init__(self):
            alive.add(self)

    async def main():
        variable.set(Thing())
        await asyncio.to_thread(lambda _: Thing(), Thing())

    gate, futures = occupy(loop)  # a new thread may inherit the context that starts it
    gate.set()
    loop.run_until_complete(asyncio.gather(*futures))
    loop.run_until_complete(main())
    assert is_collected(lambda: alive)


def test_workers_do_not_keep_a_forgotten_loop(module):
    loop = sys.modules[module].new_event_loop()
    threads = {call(loop, threading.current_thread) for _ in range(5)}
    reference = weakref.ref(loop)
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        del loop
        assert is_collected(reference)
    for thread in threads:
        thread.join(WAIT)
        assert not thread.is_alive()


def test_exit_waits_for_jobs(module):
    code = f"""
        import time, {module}
        loop = {module}.new_event_loop()
        loop.run_until_complete(loop.run_in_executor(None, int))
        for _ in range(40):
            loop.run_in_executor(None, lambda: time.sleep(0.01) or __import__("os").write(1, b"x"))
    """
    assert python(code).stdout == "x" * 40


def test_loops_in_several_threads_open_and_close():
    async def main():
        return sum(await asyncio.gather(*(asyncio.to_thread(abs, -n) for n in range(50))))

    def work(_):
        loop = pyloop.new_event_loop()
        totals = [loop.run_until_complete(main()) for _ in range(3)]
        for _ in range(20):
            loop.run_in_executor(None, int)
        loop.close()
        return totals

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(24))) == [[1225] * 3] * 24


def test_a_forked_child_gets_workers_of_its_own():
    code = """
        import os, pyloop
        loop = pyloop.new_event_loop()
        def calls():
            return [loop.run_until_complete(loop.run_in_executor(None, os.getpid)) for _ in "abc"]
        calls()
        child = os.fork()
        assert calls() == [os.getpid()] * 3
        loop.close()
        if child:
            print(os.waitpid(child, 0)[1])
    """
    assert python(code).stdout == "0\n"


@pytest.mark.parametrize("kind", ["first", "later", "explicit"])
def test_a_cancelled_job_keeps_a_script_alive_while_it_runs(kind):
    started, gate, log = threading.Event(), threading.Event(), []

    def job():
        started.set()
        gate.wait(WAIT)
        log.append("job")

    async def main(pool):
        for _ in range(10 if kind == "later" else 0):
            await asyncio.to_thread(int)
        assert "ExecutorJob" not in pyloop.active_resources()
        future = asyncio.get_running_loop().run_in_executor(pool, job)
        started.wait(WAIT)
        future.cancel()
        await asyncio.sleep(0.01)
        log.append(pyloop.active_resources().count("ExecutorJob"))
        pyloop.on_before_exit(lambda: log.append("end"))
        gate.set()

    with ThreadPoolExecutor() as pool:
        pyloop.run_script(lambda: asyncio.create_task(main(pool if kind == "explicit" else None)))
    assert log == [1, "job", "end"]


def test_the_usual_job_skips_concurrent_futures(monkeypatch):
    loop = pyloop.new_event_loop()
    loop.set_debug(False)
    gate, futures = (call(loop, int), occupy(loop))[1]
    monkeypatch.delattr(concurrent.futures._base, "Future")
    futures.append(loop.run_in_executor(None, abs, -1))
    gate.set()
    assert all(loop.run_until_complete(asyncio.gather(*futures)))
    assert loop._holds == {}
    loop.close()


def test_the_native_types_refuse_misuse():
    for kind in (_core.ExecutorJob, _core.ExecutorBell):
        with pytest.raises(TypeError):
            kind()
    with pytest.raises(TypeError, match="needs a loop"):
        _core.ExecutorQueue().offer()
    with pytest.raises(TypeError, match="expected a pyloop"):
        _core.ExecutorQueue().offer(None, {}, int, (), True)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="only then does a loop spin")
def test_signal_is_handled_while_the_loop_spins_for_a_job():
    code = """
        import asyncio, os, signal, threading, time, pyloop

        def interrupt(handled):
            soon = time.perf_counter() + 15e-6
            while time.perf_counter() < soon:
                pass
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            return handled.acquire(timeout=0.5)

        async def main():
            loop, prompt = asyncio.get_running_loop(), 0
            ours, theirs, *_ = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {ours})
            await loop.run_in_executor(None, os.sched_setaffinity, 0, {theirs})
            for _ in range(20):
                handled = threading.Semaphore(0)
                signal.signal(signal.SIGUSR1, lambda *_: handled.release())
                for _ in range(300):
                    await loop.run_in_executor(None, int)
                prompt += await loop.run_in_executor(None, interrupt, handled)
            print(prompt)

        pyloop.run(main())
    """
    # As in asyncio, a signal that comes in the instant before the poll waits for its end.
    assert int(python(code).stdout) >= 16
