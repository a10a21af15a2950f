"""Callbacks and timers."""

import asyncio
import itertools
import random
import threading

from ..trial import Trial, expect


def _delays(count: int, shortest: float, longest: float) -> list[float]:
    generator = random.Random(0)
    return [generator.uniform(shortest, longest) for _ in range(count)]


async def call_soon_burst(trial: Trial, batch: int) -> None:
    call_soon = asyncio.get_running_loop().call_soon
    batches, numbers = trial.batches(batch), list(range(batch))
    seen: list[int] = []
    note = seen.append
    with trial.timed(batches * batch):
        for _ in range(batches):
            for number in numbers:
                call_soon(note, number)
            await asyncio.sleep(0)
            expect(seen, numbers)
            seen.clear()


async def call_soon_chain(trial: Trial, chains: int) -> None:
    loop = asyncio.get_running_loop()
    call_soon, finished = loop.call_soon, loop.create_future()
    left = total = trial.batches(chains) * chains

    def step() -> None:
        nonlocal left
        left -= 1
        if left >= chains:
            call_soon(step)
        elif not left:
            finished.set_result(None)

    with trial.timed(total):
        for _ in range(chains):
            call_soon(step)
        await finished
    await asyncio.sleep(0)
    expect(left, 0)


async def call_soon_threadsafe(trial: Trial, batch: int) -> None:
    """A thread posts a batch, and waits until the loop has run it."""
    loop = asyncio.get_running_loop()
    batches, numbers = trial.batches(batch), list(range(batch))
    finished, drained = loop.create_future(), threading.Semaphore(0)
    seen: list[int] = []

    def produce() -> None:
        post, note, right = loop.call_soon_threadsafe, seen.append, 0
        for _ in range(batches):
            for number in numbers:
                post(note, number)
            post(drained.release)
            drained.acquire()
            right += seen == numbers
            seen.clear()
        post(finished.set_result, right)

    thread = threading.Thread(target=produce, daemon=True)
    with trial.timed(batches * batch):
        thread.start()
        expect(await finished, batches)
    thread.join()


async def timers_cancelled(trial: Trial, timers: int) -> None:
    """Sets timers in random order of deadline, then cancels them all."""
    call_later = asyncio.get_running_loop().call_later
    batches, delays = trial.batches(timers), _delays(timers, 100, 200)
    fired: list[None] = []
    note = fired.append
    with trial.timed(batches * timers):
        for _ in range(batches):
            handles = [call_later(delay, note, None) for delay in delays]
            for handle in handles:
                handle.cancel()
            await asyncio.sleep(0)
    expect(all(handle.cancelled() for handle in handles), True)
    call_later(0.001, note, None).cancel()
    await asyncio.sleep(0.003)
    expect(fired, [])


async def timers_fired(trial: Trial, timers: int, delay_ms: float) -> None:
    """Keeps `timers` pending: each sets another, between one and two delays ahead."""
    loop = asyncio.get_running_loop()
    call_later, finished = loop.call_later, loop.create_future()
    delays = itertools.cycle(_delays(min(timers, 10_000), delay_ms / 1000, delay_ms / 500))
    left = total = trial.batches(timers) * timers

    def fire() -> None:
        nonlocal left
        left -= 1
        if left >= timers:
            call_later(next(delays), fire)
        elif not left:
            finished.set_result(None)

    with trial.timed(total):
        for _ in range(timers):
            call_later(next(delays), fire)
        await finished
    await asyncio.sleep(delay_ms / 400)
    expect(left, 0)
