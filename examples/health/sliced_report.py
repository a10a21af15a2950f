"""Slicing by hand: 200 shows, then set_immediate(), so that sales go on during the report."""

from collections import Counter
from collections.abc import Callable

from occupancy import SEASON, add_show

import pyloop

BATCH = 200


def sliced_takings(on_done: Callable[[Counter[str]], object]) -> None:
    takings: Counter[str] = Counter()

    def add_batch(start: int) -> None:
        for show in SEASON[start : start + BATCH]:
            add_show(takings, show)
        if start + BATCH < len(SEASON):
            pyloop.set_immediate(add_batch, start + BATCH)
        else:
            on_done(takings)

    add_batch(0)


def main() -> None:
    def finish(takings: Counter[str]) -> None:
        sales.cancel()
        print(f"takings: {takings.total() / 100:,.2f}")

    sales = pyloop.set_interval(print, 50, "sold a ticket")
    sliced_takings(finish)


pyloop.run_script(main)
