"""The work that the other examples share: a ticket office's report on a season of 3,000 shows."""

import time
from collections import Counter
from typing import NamedTuple


class Show(NamedTuple):
    hall: str
    tickets: int
    price_cents: int


SEASON = [Show(("north", "river", "vault")[n % 3], n * 7 % 400, 1800) for n in range(3000)]


def add_show(takings: Counter[str], show: Show) -> None:
    """Add one show. It is padded so that a season takes 400 ms on any machine."""
    end = time.perf_counter() + 0.4 / len(SEASON)
    takings[show.hall] += show.tickets * show.price_cents
    while time.perf_counter() < end:
        pass


def season_takings() -> Counter[str]:
    takings: Counter[str] = Counter()
    for show in SEASON:
        add_show(takings, show)
    return takings
