"""A list of events that can be filtered and printed."""

from collections.abc import Callable
from typing import TypedDict, Unpack

from pyloop._phases import Phase, Queue
from pyloop._sources import place
from pyloop.tracing._records import Event
from pyloop.tracing._text import SHOWN_ROWS, columns, milliseconds

_NUMBERS = ("#", "at ms", "iter", "took ms", "lag ms", "cause")
_HEADS = (
    *("#", "at ms", "iter", "phase", "queue", "callback", "task"),
    *("took ms", "lag ms", "cause", "scheduled at", "marks"),
)


class Filters(TypedDict, total=False):
    phase: str
    queue: str
    name: str
    task: str
    mark: str
    loop: int
    iteration: int
    cause: int
    longer_than_ms: float
    where: Callable[[Event], object]


class Events(list[Event]):
    """Events in the order in which they ran."""

    def filter(self, **filters: Unpack[Filters]) -> "Events":
        """Those that meet every condition.

        `mark` is a label that the event made, `longer_than_ms` a bound on its duration and `where`
        any test; the others must equal the field of the same name.
        """
        if unknown := filters.keys() - Filters.__annotations__.keys():
            known = ", ".join(Filters.__annotations__)
            raise TypeError(f"filter() has no condition {min(unknown)!r}; it has {known}")
        if "phase" in filters:
            filters["phase"] = Phase(filters["phase"])
        if "queue" in filters:
            filters["queue"] = Queue(filters["queue"])
        label, where = filters.pop("mark", None), filters.pop("where", None)
        bound_ms = filters.pop("longer_than_ms", None)
        return Events(
            event
            for event in self
            if all(getattr(event, field) == value for field, value in filters.items())
            and (label is None or label in event.marks)
            and (bound_ms is None or event.duration_ms > bound_ms)
            and (where is None or where(event))
        )

    def rows(self) -> list[dict[str, object]]:
        """One dict of plain values for each event, as pandas.DataFrame takes them."""
        return [
            event._asdict()
            | {
                "phase": event.phase.value,
                "queue": event.queue.value,
                "duration_ms": event.duration_ms,
                "lag_ms": event.lag_ms,
            }
            for event in self
        ]

    def table(self) -> str:
        """Every event as a line of text."""
        return columns(_HEADS, map(_cells, self), _NUMBERS)

    def __str__(self) -> str:
        """The table, without its middle if it is long."""
        if len(self) <= 2 * SHOWN_ROWS:
            return self.table()
        lines = Events(self[:SHOWN_ROWS] + self[-SHOWN_ROWS:]).table().split("\n")
        lines.insert(-SHOWN_ROWS, f"... {len(self) - 2 * SHOWN_ROWS} more; table() has them all")
        return "\n".join(lines)


def _cells(event: Event) -> tuple[str, ...]:
    return (
        str(event.id),
        milliseconds(event.began_ms),
        str(event.iteration),
        event.phase,
        event.queue,
        event.name,
        event.task or "",
        milliseconds(event.duration_ms),
        milliseconds(event.lag_ms),
        "" if event.cause is None else str(event.cause),
        place(event.filename, event.lineno),
        ", ".join(event.marks),
    )
