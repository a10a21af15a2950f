"""run_in_executor(), with a native round trip for the executor that the loop makes for itself.

That executor is a plain ThreadPoolExecutor with our work queue. Any other, and any call that
starts a thread or is refused, goes through submit() as on asyncio.
"""

import asyncio
import concurrent.futures
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pyloop import _core
from pyloop._asyncio.bridge import AsyncioLoop
from pyloop._asyncio.patches import is_original

T = TypeVar("T")
_futures: Any = asyncio.futures


def copy_outcome(job: object, future: asyncio.Future[Any]) -> None:
    """Give an executor's finished job to the future that stands for it."""
    _futures._copy_future_state(job, future)


def chain(job: concurrent.futures.Future[Any], future: asyncio.Future[Any]) -> None:
    """Link the two, as asyncio.wrap_future() does."""
    _futures._chain_future(job, future)


def default_executor(loop: AsyncioLoop) -> Any:
    """Return the loop's default executor, or None if it has none yet."""
    return loop._default_executor


def most_workers(executor: object) -> float:
    """Return how many jobs an executor runs at once, or infinity if it does not say."""
    return getattr(executor, "_max_workers", math.inf)


def _pass_on_cancellation(job: concurrent.futures.Future[Any], future: asyncio.Future[Any]) -> None:
    if future.cancelled():
        job.cancel()


class _IdleWorkers:
    """Stands in for ThreadPoolExecutor's semaphore, since the queue counts its idle workers."""

    def __init__(self, queue: _core.ExecutorQueue) -> None:
        self._queue = queue

    def acquire(self, blocking: bool = True, timeout: float | None = None) -> bool:
        return self._queue.has_enough_workers()

    def release(self) -> None:
        pass


class JobLoop(AsyncioLoop):
    """The loop's calls that use other threads."""

    _executor_shutdown_called: bool
    # The queue of the loop's own executor, and the submit() that it stands for.
    _jobs: _core.ExecutorQueue | None = None
    _stock_submit: object = None

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., T], *args: Any
    ) -> asyncio.Future[T]:
        if executor is None and (jobs := self._native_jobs()) is not None:
            pool = self._default_executor
            is_full = len(pool._threads) >= pool._max_workers
            future = jobs.offer(self, self._holds, func, args, is_full)
            if future is not None:
                return future
        return self._submit(executor, func, args)

    def _native_jobs(self) -> _core.ExecutorQueue | None:
        """The default executor's queue, if going straight to it would skip nothing of anybody's."""
        pool, jobs = self._default_executor, self._jobs
        is_plain = (
            jobs is not None
            and getattr(pool, "_work_queue", None) is jobs
            and getattr(pool.submit, "__func__", None) is self._stock_submit
            and not (self._executor_shutdown_called or self.get_debug() or jobs.is_inherited)
        )
        return jobs if is_plain else None

    def _submit(
        self, executor: Any, func: Callable[..., Any], args: tuple[Any, ...]
    ) -> asyncio.Future[Any]:
        self._check_closed()  # type: ignore[attr-defined]
        if self.get_debug():
            self._check_callback(func, "run_in_executor")
        if executor is None:
            self._check_default_executor()  # type: ignore[attr-defined]
            if self._default_executor is None or self._has_parents_executor():
                self._make_default_executor()
            executor = self._default_executor
        job = executor.submit(func, *args)
        if not isinstance(job, concurrent.futures.Future) or job.done():
            return asyncio.wrap_future(job, loop=self)
        future = self.create_future()
        self._holds[future] = "ExecutorJob"
        future.add_done_callback(partial(_pass_on_cancellation, job))
        job.add_done_callback(partial(self._on_job_done, future))
        return future

    def _has_parents_executor(self) -> bool:
        """Whether the loop's own executor lost its threads in a fork."""
        jobs = getattr(self._default_executor, "_work_queue", None)
        return jobs is not None and jobs is self._jobs and jobs.is_inherited

    def _make_default_executor(self) -> None:
        pool: Any = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="asyncio")
        submit = getattr(pool.submit, "__func__", None)
        # Green threads come with a queue of their own, and must not block in ours.
        if is_original(submit, "concurrent.futures.thread") and (
            type(pool._work_queue).__module__ == "_queue"
        ):
            self._stock_submit = submit
            pool._work_queue = self._jobs = _core.ExecutorQueue()
            pool._idle_semaphore = _IdleWorkers(self._jobs)
        self._default_executor = pool

    def _on_job_done(self, future: asyncio.Future[Any], job: object) -> None:
        """Hear, in any thread, that a submitted job has ended or will never start."""
        if sys.version_info >= (3, 13) and _core.running_loop(None) is self:
            self._deliver_job(future, job)
            return
        try:
            self.call_soon_threadsafe(self._deliver_job, future, job)
        except RuntimeError:
            if not self.is_closed():
                raise

    def _deliver_job(self, future: asyncio.Future[Any], job: object) -> None:
        self._holds.pop(future, None)
        copy_outcome(job, future)

    def close(self) -> None:
        super().close()
        self._holds.clear()

    # Called by the core.

    def _fail_job(self, future: asyncio.Future[Any], error: BaseException) -> None:
        future.set_exception(_futures._convert_future_exc(error))
