"""Repeating an operation leaves no object, reference, block of memory or descriptor behind."""

import asyncio
import gc
import sys

import pytest
from memory.isolated import isolated
from memory.operations import OPERATIONS, descriptors, ignore

import pyloop

REPEATS = 12


def usage():
    """What is in use. Before 3.12 a forgotten reference to a constant shows in its count."""
    sys._clear_type_cache() if sys.version_info < (3, 13) else sys._clear_internal_caches()
    gc.collect()
    native = [each for each in vars(pyloop._core).values() if isinstance(each, type)]
    return {
        "objects": len(gc.get_objects()),
        "blocks": sys.getallocatedblocks(),  # always 0 under LeakSanitizer, which takes its place
        "descriptors": descriptors(),
        **{repr(each): sys.getrefcount(each) for each in (None, True, False, (), *native)},
    }


def assert_flat(repeat):
    """A leak shows in every round, a cache only until it is full."""
    repeat(2)
    gc.collect()
    gc.freeze()
    before = usage()
    growing = set(before)
    for _ in range(6):
        repeat(REPEATS)
        after = usage()
        changes = {name: after[name] - before[name] for name in growing}
        growing = {name for name in growing if abs(changes[name]) > REPEATS / 2}
        before = after
        if not growing:
            break
    assert not growing, (repeat, {name: changes[name] for name in growing})


def check_operations():
    async def run(operation, times):
        for _ in range(times):
            await operation(asyncio.get_running_loop())

    for name, operation in OPERATIONS.items():
        print(name, flush=True)
        with asyncio.Runner(loop_factory=pyloop.new_event_loop) as runner:
            assert_flat(lambda times, operation=operation: runner.run(run(operation, times)))


def leave_work():
    loop = asyncio.get_running_loop()
    loop.call_later(1000, ignore, loop)
    loop.call_soon(loop.call_soon, ignore, loop)
    int(pyloop.set_interval(ignore, 100_000, loop))
    pyloop.Promise(ignore).then(lambda value: loop)
    pyloop.Promise.resolve(loop).then(ignore)
    pyloop.monitor_event_loop_delay().enable()
    pyloop.trace().stop()
    loop.stop()


def check_loops():
    def repeat(times):
        for number in range(times):
            pyloop.run_script(leave_work)
            pyloop.run_script(leave_work, virtual_time=True)
            loop = pyloop.new_event_loop()
            loop.call_soon(leave_work)
            loop.run_forever()
            if number % 2:  # the others are left to the collector
                loop.close()

    assert_flat(repeat)


def check_a_leak():
    kept = []
    with pytest.raises(AssertionError, match="objects"):
        assert_flat(lambda times: kept.extend([] for _ in range(times)))


@pytest.mark.parametrize("check", [check_operations, check_loops, check_a_leak])
def test_usage_stays_flat(check):
    isolated(check)
