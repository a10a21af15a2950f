"""Timers and the loop's clock."""

import asyncio
import time

from _support import run, same, spin, until

SLACK = 1e-6  # floating-point noise and clock resolution


def case_timer_sleep_is_never_short(new_loop):
    """asyncio.sleep(n) lasts at least n seconds by the monotonic clock."""

    async def nap(delay):
        spin(0.00013)  # start at varying points within a millisecond
        start = time.monotonic()
        await asyncio.sleep(delay)
        return delay - (time.monotonic() - start)

    async def main(loop):
        for _ in range(10):
            worst = max(await asyncio.gather(*(nap(0.010) for _ in range(20))))
            assert worst <= SLACK, f"woke {worst * 1e3:.3f} ms early"

    run(new_loop, main)


def case_timer_submillisecond_sleep_waits(new_loop):
    """A delay below one millisecond is not rounded down to nothing."""

    async def main(loop):
        start = time.monotonic()
        for _ in range(50):
            await asyncio.sleep(0.0004)
        elapsed = time.monotonic() - start
        assert elapsed >= 0.020 - SLACK, f"20 ms of sleeps took {elapsed * 1e3:.2f} ms"

    run(new_loop, main)


def case_timer_clock_is_finer_than_a_millisecond(new_loop):
    """loop.time() tells apart two moments 50 microseconds apart."""

    async def main(loop):
        readings = set()
        for _ in range(40):
            readings.add(loop.time())
            spin(0.00005)
        same(len(readings), 40)

    run(new_loop, main)


def case_timer_delay_counts_from_now_after_blocking(new_loop):
    """Time spent blocking advances loop.time() and does not shorten the next delay."""

    async def main(loop):
        before = loop.time()
        time.sleep(0.1)
        assert loop.time() - before > 0.09, "the clock stood still"
        start = time.monotonic()
        await asyncio.sleep(0.05)
        assert time.monotonic() - start > 0.045, "the delay used a stale clock"

    run(new_loop, main)


def case_timer_when_is_the_requested_deadline(new_loop):
    """when() returns exactly the value that was passed to call_at()."""

    async def main(loop):
        deadline = loop.time() + 12.3456789
        same(loop.call_at(deadline, int).when(), deadline)
        whole = loop.call_at(int(deadline), int)  # aiohttp rounds deadlines up, and checks that
        same((type(whole.when()), type(whole._when)), (int, int))

    run(new_loop, main)


def case_timer_handle_is_usable_after_it_is_spent(new_loop):
    """when() keeps its value after firing or cancelling, and only cancel() sets cancelled()."""

    async def main(loop):
        fired = []
        spent, dropped = loop.call_later(0.005, fired.append, 1), loop.call_later(60, int)
        deadlines = spent.when(), dropped.when()
        dropped.cancel()
        await until(lambda: fired, "the timer")
        same((spent.when(), dropped.when()), deadlines)
        same((spent.cancelled(), dropped.cancelled()), (False, True))

    run(new_loop, main)


def case_timer_handles_are_asyncio_types(new_loop):
    """Scheduling returns asyncio.Handle and asyncio.TimerHandle instances."""

    async def main(loop):
        assert isinstance(loop.call_soon(int), asyncio.Handle), "not a Handle"
        assert isinstance(loop.call_later(1, int), asyncio.TimerHandle), "not a TimerHandle"

    run(new_loop, main)


def case_timer_close_deadlines_fire_in_order(new_loop):
    """Timers microseconds apart, future or overdue, fire in deadline order."""

    async def main(loop):
        for offset in (0.02, -1):
            fired = []
            base = loop.time() + offset
            for rank in (3, 0, 4, 1, 5, 2):
                loop.call_at(base + rank * 1e-5, fired.append, rank)
            await until(lambda fired=fired: len(fired) == 6, "the timers")
            same(fired, [0, 1, 2, 3, 4, 5])

    run(new_loop, main)
