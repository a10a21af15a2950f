"""The same 400 ms report in one piece and in slices, while a request arrives every 20 ms."""

import asyncio
import functools
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from occupancy import SEASON, add_show, season_takings

import pyloop


async def in_one_piece() -> Counter[str]:
    return season_takings()


async def by_async_for() -> Counter[str]:
    takings: Counter[str] = Counter()
    async for show in pyloop.cooperative(SEASON):
        add_show(takings, show)
    return takings


async def by_for_each() -> Counter[str]:
    takings: Counter[str] = Counter()
    await pyloop.cooperative(SEASON).for_each(functools.partial(add_show, takings))
    return takings


async def measure(name: str, report: Callable[[], Awaitable[Counter[str]]]) -> None:
    served: list[str] = []
    traffic = pyloop.set_interval(served.append, 20, "request")
    began = time.perf_counter()
    with pyloop.monitor_event_loop_delay(1) as delay:
        takings = await report()
    total_ms = (time.perf_counter() - began) * 1000
    traffic.cancel()
    blocked_ms = delay.max / 1e6
    print(f"{name:<10}{total_ms:10.0f}{blocked_ms:18.0f}{len(served):10}{takings.total():13}")
    await asyncio.sleep(0)


async def main() -> None:
    print(f"{'':<10}{'total ms':>10}{'longest block ms':>18}{'requests':>10}{'cents':>13}")
    await measure("one piece", in_one_piece)
    await measure("async for", by_async_for)
    await measure("for_each", by_for_each)


pyloop.run(main())
