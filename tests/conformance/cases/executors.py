"""run_in_executor() and to_thread()."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import os
import threading
import time

from _support import PATIENCE, asyncio_log, raises, run, same, turns


def case_executor_results_and_errors(new_loop):
    """A job gives a Future with its result or its exception, whatever the kind."""

    def fail(error):
        raise error

    async def main(loop):
        future = loop.run_in_executor(None, divmod, 7, 2)
        assert asyncio.isfuture(future)
        same(await future, (3, 1))
        for error in (KeyError(), TimeoutError(), SystemExit(), KeyboardInterrupt()):
            future = loop.run_in_executor(executor=None, func=lambda error=error: fail(error))
            await asyncio.wait([future])
            same(type(future.exception()), type(error))
        with raises(asyncio.CancelledError):
            await loop.run_in_executor(None, fail, concurrent.futures.CancelledError())

    run(new_loop, main)


def case_executor_cancel_before_and_after_the_start(new_loop):
    """A cancelled job that is still queued never runs; a running one finishes unheard."""
    release, ran = threading.Event(), []

    async def main(loop):
        blockers = [loop.run_in_executor(None, release.wait, PATIENCE) for _ in range(64)]
        queued = loop.run_in_executor(None, ran.append, True)
        for future in (queued, blockers[0]):
            future.cancel()
        await turns()
        release.set()
        same(await asyncio.gather(*blockers[1:]), [True] * 63)

    run(new_loop, main)
    same(ran, [])


def case_executor_jobs_can_wait_for_each_other(new_loop):
    """As many jobs run at once as ThreadPoolExecutor's default allows, even after quick ones."""
    count = min(32, len(os.sched_getaffinity(0)) + 4)

    async def main(loop):
        await asyncio.gather(*(asyncio.to_thread(int) for _ in range(200)))
        barrier = threading.Barrier(count, timeout=PATIENCE)
        ranks = await asyncio.gather(*(asyncio.to_thread(barrier.wait) for _ in range(count)))
        same(sorted(ranks), list(range(count)))

    run(new_loop, main)


def case_executor_starts_while_the_loop_blocks(new_loop):
    """A job starts without another turn of the loop."""

    async def main(loop):
        for _ in range(50):
            started = threading.Event()
            job = loop.run_in_executor(None, started.set)
            assert started.wait(PATIENCE)
            await job

    run(new_loop, main)


def case_executor_threads_are_ordinary(new_loop):
    """Jobs run in named Python threads that keep their locals and can call back into the loop."""
    label = contextvars.ContextVar("label")

    def job(loop):
        with raises(RuntimeError):
            asyncio.get_running_loop()
        answer = asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "back"), loop).result(PATIENCE)
        return threading.current_thread(), answer, label.get()

    async def main(loop):
        label.set("copied")
        thread, *rest = await asyncio.to_thread(job, loop)
        same((thread.name, thread.daemon, rest), ("asyncio_0", False, ["back", "copied"]))
        return thread

    assert not run(new_loop, main).is_alive()


def case_executor_shutdown_waits_and_then_refuses(new_loop):
    """shutdown_default_executor() waits for jobs, after which new ones raise RuntimeError."""

    async def main(loop):
        job = loop.run_in_executor(None, time.sleep, 0.02)
        await loop.shutdown_default_executor()
        assert job.done()
        with raises(RuntimeError):
            loop.run_in_executor(None, int)

    run(new_loop, main)


def case_executor_job_outlives_the_loop(new_loop):
    """close() does not wait for a job, and the job's end troubles nobody."""
    log, release, threads = asyncio_log(), threading.Event(), set(threading.enumerate())
    with contextlib.closing(new_loop()) as loop:
        job = loop.run_in_executor(None, release.wait, PATIENCE)
    release.set()
    for thread in set(threading.enumerate()) - threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()
    same((job.done(), log), (False, []))
