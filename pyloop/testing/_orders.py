"""Orders of marks, and the pairs on which they disagree."""

import itertools
from collections.abc import Iterable

Order = tuple[str, ...]


def _places(order: Order) -> dict[tuple[str, int], int]:
    """Where the first, second and later marks of each label are."""
    counts = {label: itertools.count() for label in order}
    return {(label, next(counts[label])): place for place, label in enumerate(order)}


def races_among(orders: Iterable[Order]) -> set[tuple[str, str]]:
    # For each mark, the set of marks that have come before it, as the bits of an int.
    numbers: dict[tuple[str, int], int] = {}
    before: dict[int, int] = {}
    for order in orders:
        seen = 0
        for mark in _places(order):
            number = numbers.setdefault(mark, len(numbers))
            before[number] = before.get(number, 0) | seen
            seen |= 1 << number
    labels = [label for label, _ in numbers]
    races = set()
    for number, earlier in before.items():
        later_numbers = earlier >> number << number  # of two that race, one shows this way
        while later_numbers:
            other = later_numbers.bit_length() - 1
            later_numbers ^= 1 << other
            if before[other] >> number & 1:
                first, second = sorted((labels[number], labels[other]))
                races.add((first, second))
    return races
