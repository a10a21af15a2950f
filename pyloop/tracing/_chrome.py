"""Chrome's trace event format, which Perfetto reads."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyloop.tracing._contents import Contents, Track
from pyloop.tracing._records import Event, Job, Mark, Wait

_Item = dict[str, object]

# An arrow belongs to the slice that encloses its time, and on virtual time many slices share one
# instant. So each moment is put at least this long after the one before; `args` has true times.
_STEP_NS = 4


class _Rows:
    """The items of one trace."""

    def __init__(self, number: int, start_ms: float) -> None:
        self._row = 2 * number
        self._start_ms = start_ms
        self._latest_ns = -_STEP_NS
        self._open: tuple[Event | Wait, int] | None = None  # the slice, and when it began

    def _ns(self, time_ms: float) -> int:
        return round((self._start_ms + time_ms) * 1e6)

    def _stamp_ns(self, time_ms: float) -> int:
        self._latest_ns = max(self._ns(time_ms), self._latest_ns + _STEP_NS)
        return self._latest_ns

    def _item(self, kind: str, name: str, time_ns: int, **more: object) -> _Item:
        return {"ph": kind, "name": name, "pid": 1, "tid": self._row, "ts": time_ns / 1e3} | more

    def _arrow(self, kind: str, job: Job, time_ms: float, **more: object) -> _Item:
        number = self._row << 32 | job.id
        return self._item(kind, "schedule", self._stamp_ns(time_ms), cat="flow", id=number, **more)

    def _mark(self, mark: Mark) -> _Item:
        """On a row of its own: Perfetto would start the callback's later arrows from the mark."""
        is_inside = mark.event is not None
        time_ns = self._stamp_ns(mark.time_ms) if is_inside else self._ns(mark.time_ms)
        args = {"filename": mark.filename, "lineno": mark.lineno, "event": mark.event}
        return self._item("i", mark.label, time_ns, tid=self._row + 1, cat="mark", s="t", args=args)

    def _close(self) -> Iterator[_Item]:
        if self._open is None:
            return
        (record, began_ns), self._open = self._open, None
        length = (self._stamp_ns(record.ended_ms) - began_ns) / 1e3
        args = {key: value for key, value in record._asdict().items() if value not in (None, ())}
        name, kind = (record.name, record.phase) if isinstance(record, Event) else ("wait", "wait")
        yield self._item("X", name, began_ns, cat=kind, dur=length, args=args)

    def items(self, title: str, contents: Contents) -> Iterator[_Item]:
        yield self._item("M", "thread_name", 0, args={"name": title})
        yield self._item("M", "thread_name", 0, tid=self._row + 1, args={"name": f"{title} marks"})
        arrows: dict[int | None, Job] = {}  # by the event at which each ends
        for record in contents.timeline:
            if isinstance(record, Event | Wait):
                yield from self._close()
                self._open = (record, self._stamp_ns(record.began_ms))
                if isinstance(record, Event) and record.id in arrows:
                    yield self._arrow("f", arrows.pop(record.id), record.began_ms, bp="e")
            elif isinstance(record, Mark):
                yield self._mark(record)
            elif self._open is not None and None not in (record.cause, record.event):
                # An interval is set again just after the run that causes it.
                yield self._arrow(
                    "s", record, min(record.scheduled_ms or 0, self._open[0].ended_ms)
                )
                arrows[record.event] = record
        yield from self._close()
        if contents.dropped:
            yield self._item("i", contents.warning, self._stamp_ns(0), cat="dropped", s="g")


def write(path: Path, tracks: Iterable[Track]) -> None:
    """Write traces side by side."""
    name = {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "pyloop"}}
    dropped = 0
    with path.open("w", encoding="ascii") as file:
        file.write(f'{{"traceEvents": [\n{json.dumps(name)}')
        for number, (title, start_ms, contents) in enumerate(tracks, 1):
            items = _Rows(number, start_ms).items(title, contents)
            file.writelines(f",\n{json.dumps(item)}" for item in items)
            dropped += contents.dropped
        file.write(f'\n], "displayTimeUnit": "ms", "otherData": {{"dropped": {dropped}}}}}\n')
