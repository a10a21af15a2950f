"""Exercise: one long computation stops every request. What does cutting it into batches buy?

usage: chunked_report.py [BATCH_SIZE ...]. A report over 3,000 shows is built while an interval
stands in for traffic. One batch of 3,000 is the plain synchronous version, and serves nothing. Each
yield lets the interval run once at most, and costs so little that even batches of 1 are hardly
slower. Aim for batches of 5 to 20 ms; pyloop.cooperative() does that by the clock.
"""

import math
import sys
import time
from collections import Counter
from typing import NamedTuple

import pyloop
from pyloop import Promise


class Show(NamedTuple):
    hall: str
    sold: int
    price_cents: int


SHOWS = [Show(("north", "south", "studio")[n % 3], n % 400, 1800) for n in range(3000)]


def add_up(takings: Counter[str], show: Show) -> None:
    sum(map(math.sqrt, range(3000)))  # stands for the costly part
    takings[show.hall] += show.sold * show.price_cents


def report(batch_size: int, batches_ms: list[float]) -> Promise[Counter[str]]:
    promise, resolve, _ = Promise.with_resolvers()
    takings: Counter[str] = Counter()

    def run_batch(start: int) -> None:
        began = time.monotonic()
        for show in SHOWS[start : start + batch_size]:
            add_up(takings, show)
        batches_ms.append((time.monotonic() - began) * 1000)
        if start + batch_size < len(SHOWS):
            pyloop.set_immediate(run_batch, start + batch_size)
        else:
            resolve(takings)

    run_batch(0)
    return promise


@pyloop.async_function
async def main(batch_sizes: list[int]) -> None:
    if min(batch_sizes) < 1:
        sys.exit("a batch size must be at least 1")
    print("batch  total ms  longest block ms  requests served  takings")
    for size in batch_sizes:
        served: list[None] = []
        batches_ms: list[float] = []
        traffic = pyloop.set_interval(served.append, 20, None)
        began = time.monotonic()
        takings = await report(size, batches_ms)
        total_ms = (time.monotonic() - began) * 1000
        pyloop.clear_interval(traffic)
        print(
            f"{size:5}  {total_ms:8.0f}  {max(batches_ms):16.1f}  {len(served):15}  "
            f"{takings.total()}"
        )


if __name__ == "__main__":
    pyloop.run_script(main, [int(size) for size in sys.argv[1:]] or [3000, 200, 1])
