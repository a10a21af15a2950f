"""Checking the lengths of time that users give."""

from numbers import Real

LONGEST_MS = 2**31 - 1


def to_ns(name: str, milliseconds: float, least: float = 1, most: float = LONGEST_MS) -> int:
    """Convert the argument called `name`, or raise an error that names it."""
    if isinstance(milliseconds, bool) or not isinstance(milliseconds, int | float | Real):
        raise TypeError(f"{name} must be a number of milliseconds, not {milliseconds!r}")
    if not least <= milliseconds <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {milliseconds!r}")
    return round(milliseconds * 1_000_000)
