"""An exploration as its orders side by side, with lines that cross where marks race."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from pyloop._display.drawing import RULE, Drawing
from pyloop._display.markup import (
    AMBER,
    BLUE,
    GREEN,
    PINK,
    PURPLE,
    RED,
    TEAL,
    badge,
    block,
    code,
    faint,
    paragraph,
    shorten,
    table,
)
from pyloop._words import count
from pyloop.testing._orders import Order

SHOWN_ORDERS, SHOWN_MARKS, SHOWN_RACES = 6, 24, 12
COLOURS = (AMBER, BLUE, GREEN, PINK, PURPLE, TEAL)
TOP, ROW, GAP, CHARACTER = 30, 28, 44, 7.3


def orders_html(
    tokens: Mapping[Order, str], races: Collection[tuple[str, str]], runs: int, gaps: Sequence[str]
) -> str:
    """Return the orders that explore() found, the pairs that race, and the replay tokens."""
    orders = sorted(tokens)
    shown = orders[:SHOWN_ORDERS]
    racers = sorted({label for pair in races for label in pair})
    having = Counter(label for order in orders for label in set(order))
    occasional = sorted(label for label, number in having.items() if number < len(orders))
    colours = dict(zip(dict.fromkeys(racers + occasional), itertools.cycle(COLOURS)))
    title = f"<b>{count(len(orders), 'order')}</b> in {count(runs, 'run')}. "
    if not gaps:
        title += "The search is complete."
    else:
        title += f"The search is {badge('incomplete', RED)}: {code('; '.join(gaps), 1000)}"
    findings = _finding("Racing", sorted(races), colours)
    findings += _finding("Only in some orders", [(label,) for label in occasional], colours)
    skipped = _skipped(shown)
    rows = [
        (str(number), _listed(order, skipped, colours), faint(code(tokens[order], 10**6)))
        for number, order in enumerate(shown, 1)
    ]
    others = len(orders) - len(shown)
    return block(
        paragraph(title),
        findings or paragraph("No pair was seen to race."),
        _chart(shown, skipped, colours) if any(shown) else "",
        "<details><summary>As text, with the tokens that replay them</summary>",
        table(("order", "marks", "replay"), rows, ("order",)) + "</details>",
        paragraph(faint(f"{count(others, 'other order')} not shown")) if others else "",
    )


def _finding(title: str, groups: Sequence[Order], colours: dict[str, str]) -> str:
    items = [
        " &harr; ".join(badge(code(label, 40), colours[label]) for label in group)
        for group in groups[:SHOWN_RACES]
    ]
    if len(groups) > SHOWN_RACES:
        items.append(f"and {count(len(groups) - SHOWN_RACES, 'other')}")
    return paragraph(f"{title}: {', &ensp;'.join(items)}") if items else ""


def _skipped(orders: list[Order]) -> int:
    """How many marks to leave out at the start of long orders, so that a difference shows."""
    longest = max(map(len, orders), default=0)
    same = itertools.takewhile(lambda marks: len(set(marks)) == 1, zip(*orders, strict=False))
    common = sum(1 for _ in same) if len(orders) > 1 else 0
    return max(min(common - 2, longest - SHOWN_MARKS), 0)


def _listed(order: Order, skipped: int, colours: dict[str, str]) -> str:
    marks = [
        f"<b>{code(label, 40)}</b>" if label in colours else code(label, 40)
        for label in order[skipped : skipped + SHOWN_MARKS]
    ]
    is_cut = len(order) > skipped + SHOWN_MARKS
    return " &rarr; ".join(["…"] * bool(skipped) + marks + ["…"] * is_cut)


def _chart(orders: list[Order], skipped: int, colours: dict[str, str]) -> str:
    windows = [order[skipped : skipped + SHOWN_MARKS] for order in orders]
    room = min(40, max(14, 100 // len(orders)))
    longest = max(len(shorten(label, room)) for window in windows for label in window)
    width = max(longest * CHARACTER + 20, 64)
    bottom = TOP + ROW * max(map(len, windows))
    is_cut = any(len(order) > SHOWN_MARKS for order in orders)
    drawing = Drawing(round((width + GAP) * len(orders) - GAP + 16), bottom + 6 + 20 * is_cut)
    previous: dict[str, list[float]] = {}
    for column, window in enumerate(windows):
        x = 8 + (width + GAP) * column
        drawing.text(x + width / 2, TOP / 2, f"order {column + 1}", "middle", "faint")
        heights = defaultdict(list)
        for row, label in enumerate(window):
            y, colour = TOP + ROW * (row + 0.5), colours.get(label)
            drawing.box(x, y - 11, width, 22, colour + "55" if colour else "#8882", 5)
            look = "mono bold" if colour else "mono faint"
            drawing.text(x + width / 2, y, shorten(label, room), "middle", look)
            heights[label].append(y)
            if previous.get(label):
                before, middle = previous[label].pop(0), x - GAP / 2
                curve = f"M{x - GAP} {before}C{middle} {before} {middle} {y} {x} {y}"
                drawing.path(curve, colour or RULE, 2 if colour else 1)
        previous = heights
        if is_cut:
            shown = f"{skipped + 1}-{skipped + len(window)}/{len(orders[column])}"
            drawing.text(x + width / 2, bottom + 12, shown, "middle", "faint")
    return drawing.image("The orders side by side, with lines that cross where marks race")
