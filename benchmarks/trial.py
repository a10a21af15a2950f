"""One timed run of a workload, and what workloads share."""

import asyncio
import gc
import random
import resource
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

HOST = "127.0.0.1"
Sample = dict[str, float]  # ops; then cpu_ns and wall_ns an operation, p99_ns, or bytes


class WrongResult(Exception):
    """The loop finished the work, and got it wrong."""


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise WrongResult(f"got {actual!r:.60}, expected {expected!r:.60}")


def payload(size: int) -> bytes:
    return random.Random(size).randbytes(size)


def own_cpu_ns() -> int:
    """CPU time of every thread of this process, and of the children it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time_ns() + round((children.ru_utime + children.ru_stime) * 1e9)


class Trial:
    """Asks a workload for about `wanted` operations, and holds what was measured."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.timing = False
        self.sample: Sample = {}

    def batches(self, size: int) -> int:
        """How many batches of `size` operations make up the run."""
        return max(1, round(self.wanted / size))

    def record(self, ops: int, cpu_ns: float, wall_ns: float) -> None:
        self.sample.update(ops=ops, cpu_ns=cpu_ns / ops, wall_ns=wall_ns / ops)

    @contextmanager
    def timed(self, ops: int, cpu_ns: Callable[[], int] = own_cpu_ns) -> Iterator[None]:
        gc.collect()
        self.timing = True
        cpu, wall = cpu_ns(), time.perf_counter_ns()
        yield
        self.record(ops, cpu_ns() - cpu, time.perf_counter_ns() - wall)
        self.timing = False

    async def in_tasks(self, tasks: int, work: Callable[[int], Awaitable[int]]) -> None:
        """Times `tasks` concurrent calls of `work(count)`, which returns how many went right."""
        count = self.batches(tasks)
        with self.timed(count * tasks):
            done = await asyncio.gather(*(work(count) for _ in range(tasks)))
        expect(done, [count] * tasks)

    async def requests(
        self, tasks: int, request: Callable[[], Awaitable[object]], reply: object
    ) -> None:
        """Times a client's requests, with their latency, once its connections are open."""
        latencies = []

        async def work(count: int) -> int:
            right = 0
            for _ in range(count):
                started = time.perf_counter_ns()
                right += await request() == reply
                latencies.append(time.perf_counter_ns() - started)
            return right

        await asyncio.gather(*(request() for _ in range(tasks)))
        await self.in_tasks(tasks, work)
        self.sample["p99_ns"] = sorted(latencies)[len(latencies) * 99 // 100]
