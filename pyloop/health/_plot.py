"""A delay histogram as a percentile plot over the four bands of health."""

import math

from pyloop._display.drawing import RULE, Drawing
from pyloop._display.markup import (
    AMBER,
    GREEN,
    ORANGE,
    RED,
    badge,
    block,
    duration,
    faint,
    paragraph,
    table,
)
from pyloop._words import count
from pyloop.health._buckets import Bucket
from pyloop.health._verdict import ACCEPTABLE_MS, BAD_MS, CRITICAL_MS, judge

# Each verdict, with its colour and the delays in milliseconds between which it holds.
BANDS = {
    "healthy": (GREEN, 0, ACCEPTABLE_MS),
    "acceptable": (AMBER, ACCEPTABLE_MS, BAD_MS),
    "bad": (ORANGE, BAD_MS, CRITICAL_MS),
    "critical": (RED, CRITICAL_MS, math.inf),
}
LEFT, TOP, WIDTH, HEIGHT = 66, 10, 560, 250
LOWEST_MS = 0.1


def delays_html(buckets: list[Bucket], figures: dict[str, float]) -> str:
    """Return the plot, the figures and the verdict, given a histogram's buckets and summary."""
    total = sum(bucket.samples for bucket in buckets)
    verdict = judge(figures["p99"])
    colour = BANDS[verdict][0]
    title = (
        f"<b>Event loop delay</b> is {badge(verdict, colour)} with a p99 of "
        f"{duration(figures['p99'])} {faint('in ' + count(total, 'sample'))}"
    )
    cells = [duration(ms) for ms in figures.values()]
    plot = _plot(buckets, total, figures["p99"], figures["max"], colour)
    return block(paragraph(title), plot, table(list(figures), [cells], figures))


def _plot(buckets: list[Bucket], total: int, p99_ms: float, max_ms: float, colour: str) -> str:
    """Both axes are logarithmic: each further nine of the percentile takes the same width."""
    drawing = Drawing(LEFT + WIDTH + 96, TOP + HEIGHT + 28)
    nines = max(3, math.ceil(math.log10(total)))
    decades = math.ceil(math.log10(max(1000, max_ms) / LOWEST_MS))

    def x_of(share: float) -> float:
        return LEFT + WIDTH * -math.log10(max(1 - share, 10**-nines)) / nines

    def y_of(ms: float) -> float:
        return TOP + HEIGHT * (1 - min(math.log10(max(ms / LOWEST_MS, 1)) / decades, 1))

    for name, (fill, low, high) in BANDS.items():
        drawing.box(LEFT, y_of(high), WIDTH, y_of(low) - y_of(high), fill + "38")
        drawing.path(f"M{LEFT} {y_of(high):.1f}h{WIDTH}", fill + "99")
        look = "bold" if fill == colour else "faint"
        drawing.text(LEFT + WIDTH + 10, (y_of(low) + y_of(high)) / 2, name, look=look)
    limits = ACCEPTABLE_MS, BAD_MS, CRITICAL_MS
    for ms in (LOWEST_MS, 1, *limits, *(10**power for power in range(3, decades))):
        label = f"{ms:g} ms" if ms < 1000 else f"{ms // 1000:,} s"
        drawing.text(LEFT - 8, y_of(ms), label, "end", "faint")
    for percent in (0, 50, *(100 - 10 ** (2 - nine) for nine in range(1, nines + 1))):
        x = x_of(percent / 100)
        drawing.path(f"M{x:.1f} {TOP}v{HEIGHT}", RULE)
        drawing.text(x, TOP + HEIGHT + 14, f"p{percent:.10g}", "middle", "faint")

    # A sample's step ends half a rank after it, which is how percentile() rounds.
    corners: dict[int, float] = {}
    seen = 0
    for bucket in buckets:
        x = x_of((seen + 0.5) / total) if seen else LEFT
        corners[round(x)] = y_of(bucket.high / 1e6)
        seen += bucket.samples
    stairs = "".join(f"H{x}V{y:.1f}" for x, y in corners.items())
    drawing.path(f"M{LEFT} {corners[LEFT]:.1f}{stairs}H{LEFT + WIDTH}", "currentColor", 2)

    x, y = x_of(0.99), y_of(p99_ms)
    drawing.box(x - 6, y - 6, 12, 12, "currentColor", 6)
    drawing.box(x - 4, y - 4, 8, 8, colour, 4)
    drawing.text(x - 10, max(y - 13, TOP + 8), f"p99 {duration(p99_ms)}", "end", "bold")
    return drawing.image(
        "Delay by percentile, over the bands healthy, acceptable, bad and critical"
    )
