"""Random asyncio programs run in the same order on pyloop as on the standard loop."""

import asyncio
import itertools
import math
import random
import socket
from contextlib import closing, suppress

import pytest

import pyloop

STEPS = 150


class Program:
    """Chooses each step from a seed as it runs, so one difference in order changes all the rest.

    Time is stepped once an iteration, and no two deadlines are equal.
    """

    def __init__(self, loop, seed):
        self.loop, self.random = loop, random.Random(seed)
        self.log, self.pending, self.futures, self.tasks = [], [], [], []
        self.names, self.now = itertools.count(), 0.0
        self.near, self.far = socket.socketpair()
        loop.time = lambda: self.now

    def delay(self):
        return self.random.randrange(-1, 5) + self.random.random()

    def act(self, name):
        self.log.append((name, self.now))
        for _ in range(self.random.randrange(1, 4)):
            if (name := next(self.names)) < STEPS:
                self.random.choice(self.actions)(self, name)

    def soon(self, name):
        self.pending.append(self.loop.call_soon(self.act, name))

    def threadsafe(self, name):
        self.pending.append(self.loop.call_soon_threadsafe(self.act, name))

    def later(self, name):
        self.pending.append(self.loop.call_later(self.delay(), self.act, name))

    def at(self, name):
        self.pending.append(self.loop.call_at(self.now + self.delay(), self.act, name))

    def future(self, name):
        self.futures.append(future := self.loop.create_future())
        future.add_done_callback(lambda _: self.act(name))

    def settle(self, name):
        if self.futures and not (future := self.random.choice(self.futures)).done():
            future.set_result(name)

    def cancel(self, name):
        if choices := self.pending + self.futures + self.tasks:
            self.random.choice(choices).cancel()

    def task(self, name):
        self.tasks.append(self.loop.create_task(self.work(name)))

    def read(self, name):
        def readable():
            self.near.recv(100)
            self.act(name)

        self.loop.add_reader(self.near, readable)
        self.far.send(b"x")

    def fail(self, name):
        self.loop.call_soon(divmod, name, 0)

    actions = (soon, soon, threadsafe, later, at, future, settle, cancel, task, task, read, fail)

    async def work(self, name):
        for step in range(3):
            with suppress(TimeoutError, asyncio.CancelledError):
                async with asyncio.timeout(self.delay()):
                    if self.futures and self.random.random() < 0.4:
                        await asyncio.shield(self.random.choice(self.futures))
                    else:
                        await asyncio.sleep(self.random.choice([0, self.delay()]))
            self.act((name, step))

    def tick(self):
        self.now += 1
        if self.now < 400:
            self.loop.call_soon(self.tick)
        else:
            self.loop.stop()

    def run(self):
        with self.near, self.far:
            self.loop.set_exception_handler(lambda *_: self.log.append(("error", self.now)))
            for start in range(5):
                self.loop.call_soon(self.act, -start)
            self.loop.call_soon(self.tick)
            self.loop.run_forever()
        assert all(task.done() for task in self.tasks)
        return self.log


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_same_order_as_the_standard_loop(first):
    for seed in range(first, first + 50):
        with closing(asyncio.SelectorEventLoop()) as stock, closing(pyloop.Loop()) as ours:
            expected = Program(stock, seed).run()
            assert Program(ours, seed).run() == expected, f"seed {seed}"
            assert len(expected) > 5


@pytest.mark.parametrize("seed", range(20))
def test_timers_fire_by_deadline_then_first_in_first_out(seed):
    generator, fired = random.Random(seed), []
    with closing(pyloop.Loop()) as loop:
        times = [generator.randrange(generator.choice([5, 5000])) for _ in range(2000)]
        timers = [loop.call_at(-time, fired.append, index) for index, time in enumerate(times)]
        cancelled = set(generator.sample(range(2000), generator.choice([0, 500, 1900])))
        for index in cancelled:
            timers[index].cancel()
        loop.stop()
        loop.run_forever()
    assert fired == sorted(set(range(2000)) - cancelled, key=lambda index: (-times[index], index))


SPREADS = {
    "even": lambda generator: generator.random(),
    "few values": lambda generator: generator.randrange(3),
    "clustered": lambda generator: generator.randrange(4) + generator.random() * 1e-9,
    "every magnitude": lambda generator: 2.0 ** generator.uniform(-1000, 1000),
    "some infinite": lambda generator: generator.choice([math.inf, generator.random()]),
}


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("seed", range(3))
def test_timers_keep_their_order_as_waves_arrive_and_leave(spread, seed):
    generator, fired, waiting = random.Random(seed), [], {}

    def wave(count):
        for _ in range(count):
            key = (generator.choice([-1, 1]) * SPREADS[spread](generator), next(numbers))
            waiting[key] = loop.call_at(key[0], fired.append, key)
        for key in generator.sample(list(waiting), int(len(waiting) * generator.random() ** 3)):
            waiting.pop(key).cancel()

    with closing(pyloop.Loop()) as loop:
        numbers = itertools.count()
        for _ in range(25):
            loop.call_soon(wave, generator.choice([1, 10, 100, 3000]))
            loop.time = lambda: -math.inf
            loop.stop()
            loop.run_forever()
            now = sorted(waiting)[generator.randrange(len(waiting) // 4 + 1)][0] if waiting else 0
            loop.time = lambda now=now: now
            loop.stop()
            loop.run_forever()
            assert fired == sorted(key for key in waiting if key[0] <= now + 1e-9)
            for key in fired:
                del waiting[key]
            fired.clear()
