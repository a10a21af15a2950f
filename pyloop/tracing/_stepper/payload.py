"""A story as the data that stepper.js reads.

Tables are stored as columns of differences between integers, which compress to a few bytes a row.
Times are microseconds, texts are indexes into one list, and -1 stands for none.
"""

import base64
import json
import operator
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from pyloop._display.markup import AMBER, BLUE, GREEN, ORANGE, RED, TEAL
from pyloop._phases import Queue
from pyloop._sources import excerpt, file_title
from pyloop.tracing._stepper.steps import BETWEEN, LANES, Story

LONGEST_TEXT = 2000
LONGEST_US = 2**52  # JavaScript's integers are exact up to twice this

# The stepper's rows: a name, a colour and the queues shown in it. The first five always appear.
ROWS = (
    ("tick", BETWEEN[Queue.TICK], [Queue.TICK]),
    ("microtask", BETWEEN[Queue.MICROTASK], [Queue.MICROTASK]),
    ("timer", AMBER, [Queue.TIMER, Queue.TIMEOUT, Queue.INTERVAL]),
    ("immediate", GREEN, [Queue.IMMEDIATE]),
    ("ready", BLUE, [Queue.READY]),
    ("I/O", BLUE, [Queue.IO]),
    ("pool", BLUE, [Queue.POOL]),
    ("pending", ORANGE, [Queue.PENDING]),
    ("close", TEAL, [Queue.CLOSE]),
)
_ROW_OF = {queue: number for number, (_, _, queues) in enumerate(ROWS) for queue in queues}


def _columns(**columns: Iterable[int | None]) -> dict[str, list[int]]:
    packed = {}
    for name, column in columns.items():
        values = [-1 if value is None else value for value in column]
        packed[name] = list(map(operator.sub, values, [0, *values]))
    return packed


def _us(ms: float | None) -> int | None:
    return None if ms is None else round(min(max(ms * 1000, 0), LONGEST_US))


def pack(story: Story, warning: str) -> str:
    """Return deflated JSON in base64, in which no label can end the script that holds it."""
    steps, jobs = story.steps, story.jobs
    positions = [step.position for step in steps]
    job_rows: dict[int | None, int] = {job.id: row for row, job in enumerate(jobs)}
    texts: dict[str, int] = {}
    lines: defaultdict[str, set[int]] = defaultdict(set)
    for filename, lineno in dict.fromkeys(step.place for step in steps):
        if filename is not None:
            lines[filename].add(lineno or 0)
    files: dict[str | None, int] = {filename: number for number, filename in enumerate(lines)}

    def text(value: str | None) -> int | None:
        if value is not None and len(value) > LONGEST_TEXT:
            value = value[:LONGEST_TEXT] + "…"
        return None if value is None else texts.setdefault(value, len(texts))

    def step_at(position: int | None) -> int:
        return len(steps) if position is None else bisect_left(positions, position)

    def first_mark(event: int | None) -> str | None:
        return None if event is None else next(iter(story.events[event].marks), None)

    data = {
        "steps": _columns(
            kind=(step.kind for step in steps),
            time=(_us(step.time_ms) for step in steps),
            length=(_us(step.length_ms) for step in steps),
            loop=(step.turn.loop for step in steps),
            iteration=(step.turn.iteration for step in steps),
            lane=(step.lane for step in steps),
            row=(None if step.queue is None else _ROW_OF.get(step.queue) for step in steps),
            text=(text(step.text) for step in steps),
            task=(text(step.event and step.event.task) for step in steps),
            file=(files.get(step.place[0]) for step in steps),
            line=(step.place[1] for step in steps),
            run=(step_at(step.event.position) if step.event else None for step in steps),
            job=(job_rows.get(step.job) for step in steps),
        ),
        "jobs": _columns(
            entered=(step_at(job.position) for job in jobs),
            left=(step_at(job.left) for job in jobs),
            due=(_us(job.due_ms) if job.queue in ROWS[2][2] else None for job in jobs),
            mark=(text(first_mark(job.event)) for job in jobs),
        ),
        "stalls": [
            {
                "first": step_at(stall.first.position),
                "last": step_at(stall.last.position),
                "longest": step_at(stall.longest.position),
                "length": _us(stall.length_ms),
                "culprit": stall.culprit,
            }
            for stall in story.stalls
        ],
        "texts": list(texts),
        "files": [
            {"title": file_title(filename), "lines": excerpt(filename, linenos)}
            for filename, linenos in lines.items()
        ],
        "lanes": [{"name": name, "colour": colour} for name, colour in LANES.items()],
        "rows": [{"name": name, "colour": colour} for name, colour, _ in ROWS],
        "stallColour": RED,
        "byTime": story.is_by_time,
        "warning": warning,
    }
    return base64.b64encode(
        zlib.compress(json.dumps(data, separators=(",", ":")).encode())
    ).decode()
