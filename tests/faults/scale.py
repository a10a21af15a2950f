"""Very many callbacks and timers take time and memory in proportion, and give the memory back."""

import argparse
import asyncio
import itertools
import logging
import random
import sys
import sysconfig
import time

import pyloop
from faults.gauges import used_kib

# Ten times the count may cost this much more for each, since it no longer fits the caches.
MOST_TIME_RATIO = 4
MOST_BYTES_EACH = 400
MOST_KEPT_KIB, MOST_KEPT_BLOCKS = 8192, 2000  # a loop keeps up to 1,024 spare handles
# That build's allocator keeps the pages of any freed object, so only its blocks tell.
IS_FREE_THREADED = sysconfig.get_config_var("Py_GIL_DISABLED")


def delays(count, longest):
    chance = random.Random(3)
    return (chance.random() * longest for _ in range(count))


def callbacks(schedule):
    def fill(loop, count, callback):
        for _ in range(count):
            schedule(loop, callback)
        return count

    return fill


def asyncio_timers(loop, count, callback):
    for delay in delays(count, 0.05):
        loop.call_later(delay, callback)
    return count


def node_timers(loop, count, callback):
    for delay in delays(count, 50):
        pyloop.set_timeout(callback, 1 + delay)
    return count


def cancelled(schedule):
    """Timers that are far off, and are cancelled as the first callback runs."""

    def fill(loop, count, callback):
        def cancel_all():
            while timers:
                timers.pop().cancel()
            callback()

        timers = [schedule(loop, callback, 3600 + delay) for delay in delays(count, 3600)]
        loop.call_soon(cancel_all)
        return 1

    return fill


CALLBACKS = {
    "call_soon": callbacks(lambda loop, f: loop.call_soon(f)),
    "call_soon_threadsafe": callbacks(lambda loop, f: loop.call_soon_threadsafe(f)),
    "next_tick": callbacks(lambda _, f: pyloop.next_tick(f)),
    "queue_microtask": callbacks(lambda _, f: pyloop.queue_microtask(f)),
    "set_immediate": callbacks(lambda _, f: pyloop.set_immediate(f)),
}
TIMERS = {
    "call_later": asyncio_timers,
    "set_timeout": node_timers,
    "call_later, cancelled": cancelled(lambda loop, f, delay: loop.call_later(delay, f)),
    "set_timeout, cleared": cancelled(lambda _, f, delay: pyloop.set_timeout(f, delay * 1000)),
}


async def measure(fill, count):
    """Return CPU seconds for each, bytes for each, and the KiB kept by the still running loop."""
    loop, calls = asyncio.get_running_loop(), itertools.count()
    before, blocks = used_kib(), sys.getallocatedblocks()
    began = time.process_time()
    expected = fill(loop, count, calls.__next__)
    spent = time.process_time() - began
    full = used_kib()
    began = time.process_time()
    await asyncio.sleep(0.06)
    await asyncio.sleep(0.01)  # the loop trims its queues when it is idle
    spent += time.process_time() - began
    assert next(calls) == expected
    kept = used_kib() - before
    assert sys.getallocatedblocks() - blocks < MOST_KEPT_BLOCKS
    return spent / count, (full - before) * 1024 / count, kept


async def check(callback_count, timer_count, is_timed):
    for cases, count in (CALLBACKS, callback_count), (TIMERS, timer_count):
        for name, fill in cases.items():
            few, _, _ = await measure(fill, count // 10)
            many, size, kept = await measure(fill, count)
            print(
                f"{count:>10,} {name:22} {many * 1e9:5.0f} ns each ({few * 1e9:.0f} for a tenth), "
                f"{size:3.0f} bytes each, {kept} KiB kept",
                flush=True,
            )
            assert size < MOST_BYTES_EACH and (kept < MOST_KEPT_KIB or IS_FREE_THREADED), name
            assert many < few * MOST_TIME_RATIO or not is_timed, name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callbacks", type=int, default=10_000_000)
    parser.add_argument("--timers", type=int, default=1_000_000)
    options = parser.parse_args()
    logging.getLogger("pyloop").setLevel(logging.ERROR)  # so many ticks do hold the loop
    pyloop.run(check(options.callbacks, options.timers, is_timed=True))
