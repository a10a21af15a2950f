"""What a trace shows where scripts do not run: its timeline, and a table of its callbacks."""

import itertools

from pyloop._display.drawing import RULE, Drawing
from pyloop._display.markup import RED, badge, code, duration, faint, shorten, table
from pyloop._sources import place
from pyloop.tracing._records import Event
from pyloop.tracing._stepper.steps import (
    BETWEEN,
    LANE_OF,
    LANES,
    STALL_MS,
    Kind,
    Story,
    line_of,
    name_of,
)

WIDTH, LEFT, TOP, LANE = 860, 96, 8, 22
PLOT = WIDTH - LEFT - 12
SHOWN_EVENTS = 12
SHOWN_MARKS = 6


def timeline_image(story: Story) -> str:
    bottom = TOP + LANE * len(LANES)
    drawing = Drawing(WIDTH, bottom + 26)
    for number, name in enumerate(LANES):
        drawing.text(LEFT - 10, _middle(number), name, "end", "faint")
        drawing.path(f"M{LEFT} {TOP + LANE * (number + 1)}h{PLOT}", RULE)
    _draw_bars(drawing, story)
    _draw_stalls(drawing, story)
    if story.is_by_time:
        for quarter, anchor in enumerate(("start", "middle", "middle", "middle", "end")):
            label = duration(story.span_ms * quarter / 4)
            drawing.text(LEFT + PLOT * quarter / 4, bottom + 14, label, anchor, "faint")
    else:
        caption = "in order of running; ticks are purple, microtasks pink and waits grey"
        drawing.text(LEFT, bottom + 14, caption, look="faint")
    return drawing.image("The trace's timeline, with one lane for each phase")


def _middle(lane: int) -> float:
    return TOP + LANE * (lane + 0.5)


def _draw_bars(drawing: Drawing, story: Story) -> None:
    bars = [step for step in story.steps if step.kind in (Kind.RUN, Kind.WAIT)]
    colours = list(LANES.values())
    drawn_to: dict[tuple[int, str], float] = {}  # keeps the size bounded by the width
    for number, step in enumerate(bars):
        if story.is_by_time:
            x, width = (PLOT * ms / story.span_ms for ms in (step.time_ms, step.length_ms))
        else:
            x, width = PLOT * number / len(bars), PLOT / len(bars) - 2
        lane = step.lane or 0
        colour = BETWEEN.get(step.queue, colours[lane]) if step.queue else RULE
        if x + width < drawn_to.get((lane, colour), 0):
            continue
        width = max(width, 2)
        drawn_to[lane, colour] = x + width
        label = " ".join(step.event.marks[:SHOWN_MARKS]) or step.text if step.event else "wait"
        has_label = width > 24 and not story.is_by_time
        fill = colour + "66" if has_label and step.event else colour
        drawing.box(LEFT + x, _middle(lane) - 8, width, 16, fill, 2)
        if has_label:
            label = shorten(label, int(width / 7.5))
            drawing.text(LEFT + x + width / 2, _middle(lane), label, "middle", "mono")


def _draw_stalls(drawing: Drawing, story: Story) -> None:
    # At most PLOT / 2 of them can be told apart.
    longest = sorted(story.stalls, key=lambda stall: -stall.length_ms)[: PLOT // 2]
    for stall in longest:
        x, width = (PLOT * ms / story.span_ms for ms in (stall.first.began_ms, stall.length_ms))
        lane = LANE_OF[stall.first.phase]
        drawing.box(LEFT + x, TOP, max(width, 2), LANE * len(LANES), RED + "22")
        drawing.box(LEFT + x, _middle(lane) - 9, max(width, 2), 18, RED, 2)
        if stall is longest[0]:
            label = f"stall: {duration(stall.length_ms)} in {shorten(stall.culprit, 40)}"
            is_early = x < PLOT / 2
            at = LEFT + (x + 4 if is_early else x + width - 4)
            y = _middle(lane - 1 if lane else 1)
            drawing.text(at, y, label, "start" if is_early else "end", "bold")


def events_table(story: Story) -> str:
    """The first callbacks, and the longest of each of the worst stalls."""
    worst = sorted(story.stalls, key=lambda stall: -stall.length_ms)[:5]
    total = len(story.events)
    first = range(total if total <= 2 * SHOWN_EVENTS else SHOWN_EVENTS)
    shown = sorted({*first, *(stall.longest.id for stall in worst)})
    heads = ("at", "iteration", "phase", "queue", "callback", "line", "took", "output")
    rows: list[tuple[str, ...]] = []
    for before, number in itertools.pairwise([-1, *shown, total]):
        if skipped := number - before - 1:
            rows.append(("", "", "", "", faint(f"… {skipped:,} more"), "", "", ""))
        if number < total:
            rows.append(_cells(story.events[number]))
    return table(heads, rows, ("at", "iteration", "took"))


def _cells(event: Event) -> tuple[str, ...]:
    took = duration(event.duration_ms)
    marks = [code(label, 80) for label in event.marks[:SHOWN_MARKS]]
    return (
        duration(event.began_ms),
        str(event.iteration),
        event.phase,
        event.queue,
        code(name_of(event), 60),
        code(place(*line_of(event))),
        badge(took, RED) if event.duration_ms >= STALL_MS else took,
        "<br>".join(marks + ["…"] * (len(event.marks) > SHOWN_MARKS)),
    )
