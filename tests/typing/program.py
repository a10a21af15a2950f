"""A user's program. Strict mypy must see these types and refuse the marked lines; it also runs."""

import asyncio
import os
from typing import TYPE_CHECKING, assert_type

import pyloop
from pyloop import Promise, testing


@pyloop.async_function
async def size_of(path: str) -> int:
    return (await pyloop.fs.stat(path)).st_size


def script(label: str) -> int:
    timer = pyloop.set_timeout(pyloop.mark, 5, label)
    assert_type(timer.refresh().unref().ref(), pyloop.Timeout)
    assert_type(pyloop.set_immediate(pyloop.mark, "immediate"), pyloop.Immediate)
    assert_type(pyloop.current_phase(), pyloop.Phase)
    assert_type(pyloop.active_resources(), list[str])
    return 1


async def main() -> str:
    assert_type(await size_of(__file__), int)
    assert_type(await Promise.all([size_of(__file__)]), list[int])
    packed: bytes = await pyloop.zlib.gzip(await pyloop.fs.read_file(__file__))
    process: int = await pyloop.queue_work(os.getpid)
    assert packed and process == os.getpid()
    assert_type(pyloop.thread_pool_stats().busy, int)

    with pyloop.monitor_event_loop_delay() as delay, pyloop.watch(60_000) as watch:
        async for number in pyloop.cooperative(range(3)):
            assert_type(number, int)
    assert_type(delay.verdict(), pyloop.health.Verdict | None)
    assert_type([stall.duration_ms for stall in watch.stalls], list[float])
    assert_type(pyloop.event_loop_utilization().utilization, float)
    await testing.advance(60)
    return "done"


with pyloop.trace() as trace:
    assert_type(pyloop.run_script(script, "timeout", virtual_time=True), int)
assert_type(trace.marks, list[str])
assert_type(trace.events[0], pyloop.tracing.Event)
assert_type(pyloop.testing.explore(lambda: script("timeout")).complete, bool)
with asyncio.Runner(loop_factory=pyloop.new_event_loop) as runner:
    assert_type(runner.run(asyncio.sleep(0, 1)), int)
print(assert_type(pyloop.run(main(), virtual_time=True), str))

if TYPE_CHECKING:
    pyloop.setTimeout(print)  # type: ignore[attr-defined]
    pyloop.set_timeout(script, 1, 2)  # type: ignore[arg-type]
    pyloop.run(main)  # type: ignore[arg-type]
    pyloop.fs.read_file(1)  # type: ignore[call-overload]
    pyloop.watch("100")  # type: ignore[arg-type]
