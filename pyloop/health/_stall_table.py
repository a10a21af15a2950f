"""A watch as a table of the lines that blocked the loop."""

import linecache

from pyloop._display.markup import RED, block, code, duration, faint, paragraph, table
from pyloop._sources import place
from pyloop._words import count
from pyloop.health._stall import BlockingLine, Stall

SHOWN_LINES = 20
SHOWN_FRAMES = 12
BAR_WIDTH = 90


def lines_html(lines: list[BlockingLine], stalls: int, threshold_ms: float) -> str:
    """Return the lines that blocked the longest, each with its source and its stack."""
    threshold = f"of {threshold_ms:g} ms or more"
    if not lines:
        return block(paragraph(f"<b>No stall</b> {threshold}"))
    heads = ("blocked for", "stalls", "longest", "cause", "line")
    rows = [_cells(line, lines[0].total_ms) for line in lines[:SHOWN_LINES]]
    others = len(lines) - SHOWN_LINES
    return block(
        paragraph(f"<b>{count(stalls, 'stall')}</b> {threshold}"),
        table(heads, rows, heads[:3]),
        paragraph(faint(f"and {count(others, 'other line')}")) if others > 0 else "",
    )


def _cells(line: BlockingLine, greatest_ms: float) -> tuple[str, ...]:
    stall = line.longest
    width = max(round(BAR_WIDTH * line.total_ms / greatest_ms), 2)
    bar = f"height:5px;width:{width}px;margin:3px 0 0 auto;border-radius:2px;background-color:{RED}"
    return (
        f'<b>{duration(line.total_ms)}</b><div style="{bar}"></div>',
        f"{line.count:,}",
        duration(stall.duration_ms),
        f"{stall.cause.replace('_', ' ')}<br>{faint(f'{stall.phase} phase')}",
        _whereabouts(stall),
    )


def _source(filename: str | None, lineno: int | None) -> str:
    return linecache.getline(filename or "", lineno or 0).strip()


def _whereabouts(stall: Stall) -> str:
    details = [
        ("near " if stall.approximate and stall.filename else "")
        + code(place(stall.filename, stall.lineno) or "an unknown line")
    ]
    if function := stall.function or stall.callback:
        details.append(f"in {code(function)}")
    if stall.task is not None:
        details.append(f"in task {code(stall.task)}")
    details += [code(f"{name}={value!r}") for name, value in stall.context.items()]
    source = _source(stall.filename, stall.lineno)
    head = f"<b>{code(source)}</b><br>" if source else ""
    frames = "<br>".join(
        f"{faint(code(f'{place(frame.filename, frame.lineno)} in {frame.name}'))} "
        + code(_source(frame.filename, frame.lineno))
        for frame in stall.stack[-SHOWN_FRAMES:]
    )
    stack = f"<details><summary>{faint('stack')}</summary>{frames}</details>"
    return head + faint(" ".join(details)) + (stack if len(stall.stack) > 1 else "")
