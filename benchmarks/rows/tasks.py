"""Tasks, futures and what asyncio builds on them."""

import asyncio

from ..trial import Trial, expect


async def timeout(trial: Trial, tasks: int) -> None:
    async def work(count: int) -> int:
        in_time = 0
        for _ in range(count):
            async with asyncio.timeout(60) as limit:
                await asyncio.sleep(0)
            in_time += not limit.expired()
        return in_time

    await trial.in_tasks(tasks, work)


async def task_switch(trial: Trial, tasks: int) -> None:
    async def work(count: int) -> int:
        switches = 0
        for _ in range(count):
            switches += await asyncio.sleep(0, 1)
        return switches

    await trial.in_tasks(tasks, work)


async def future_wakeup(trial: Trial, tasks: int) -> None:
    loop = asyncio.get_running_loop()

    async def work(count: int) -> int:
        woken = 0
        for _ in range(count):
            future = loop.create_future()
            loop.call_soon(future.set_result, 1)
            woken += await future
        return woken

    await trial.in_tasks(tasks, work)


async def task_spawn(trial: Trial, batch: int) -> None:
    async def child(number: int) -> int:
        return number

    batches, numbers = trial.batches(batch), list(range(batch))
    with trial.timed(batches * batch):
        for _ in range(batches):
            children = [asyncio.create_task(child(number)) for number in numbers]
            expect(await asyncio.gather(*children), numbers)


async def queue_relay(trial: Trial, stages: int, capacity: int) -> None:
    """Items pass down a line of bounded queues. An operation is one item through one queue."""
    items = trial.batches(stages)
    queues: list[asyncio.Queue[int]] = [asyncio.Queue(capacity) for _ in range(stages)]

    async def produce() -> None:
        for item in range(items):
            await queues[0].put(item)

    async def relay(source: asyncio.Queue[int], sink: asyncio.Queue[int]) -> None:
        for _ in range(items):
            await sink.put(await source.get())

    async def consume() -> list[int]:
        return [await queues[-1].get() for _ in range(items)]

    with trial.timed(items * stages):
        received, *_ = await asyncio.gather(consume(), produce(), *map(relay, queues, queues[1:]))
    expect(received, list(range(items)))
