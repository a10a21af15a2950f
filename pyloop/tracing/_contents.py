"""What a trace held at one moment, as its writers take it."""

from typing import NamedTuple

from pyloop.tracing._records import Event, Job, Mark, Wait


def incomplete(dropped: int, limit: int) -> str:
    """Return the warning for a trace that dropped entries, and "" for a whole one."""
    if not dropped:
        return ""
    return (
        f"The trace is incomplete: it reached its limit of {limit} entries and dropped {dropped} "
        "more. Raise the limit, or trace less."
    )


class Contents(NamedTuple):
    timeline: list[Event | Job | Mark | Wait]
    dropped: int
    limit: int

    @property
    def warning(self) -> str:
        return incomplete(self.dropped, self.limit)

    @property
    def event_count(self) -> int:
        return sum(isinstance(record, Event) for record in self.timeline)


class Track(NamedTuple):
    """One of the traces of a file."""

    title: str
    start_ms: float
    contents: Contents
