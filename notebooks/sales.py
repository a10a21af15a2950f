"""The slow report of lesson 5. It is a module so that a worker process can import it."""

from collections import Counter

SHOWS = range(3000)
SEATS = 1500


def add_show(totals: Counter[str], show: int) -> None:
    totals[f"hall {show % 4}"] += sum(12 + seat % 30 for seat in range(SEATS) if (seat + show) % 3)


def report() -> Counter[str]:
    """Return the season's takings by hall."""
    totals: Counter[str] = Counter()
    for show in SHOWS:
        add_show(totals, show)
    return totals
