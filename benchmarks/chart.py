"""The headline's rows as an SVG chart: a panel for each Python, on a logarithmic scale."""

import math
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .figures import Result, times

SERIES = {"uvloop": ("over uvloop", "#0b62a4"), "best": ("over the best peer", "#e08a1e")}
LABEL_WIDTH, PANEL_WIDTH, VALUE_WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT = 170, 330, 50, 84, 28, 11


def _add(parent: Element, tag: str, text: str | None = None, **attributes: float | str) -> None:
    written = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
        for name, value in attributes.items()
    }
    SubElement(parent, tag, written).text = text


def _panel(svg: Element, left: int, rows: list[Result], octaves: range) -> None:
    def x_of(ratio: float) -> float:
        along = (math.log2(ratio) - octaves[0]) / (len(octaves) - 1)
        return left + along * (PANEL_WIDTH - VALUE_WIDTH)

    for octave in octaves:
        x, colour = x_of(2**octave), "#ddd" if octave else "#444"
        _add(svg, "line", x1=x, x2=x, y1=TOP - 4, y2=TOP + len(rows) * ROW_HEIGHT, stroke=colour)
        _add(svg, "text", f"{2**octave:g}x", x=x, y=TOP - 9, text_anchor="middle")
    for index, row in enumerate(rows):
        for position, (rival, (_, colour)) in enumerate(SERIES.items()):
            y = TOP + index * ROW_HEIGHT + position * BAR_HEIGHT
            ratio = row.speedup(rival, "cpu_ns")
            start, end = sorted([x_of(1), x_of(ratio or 1)])
            _add(svg, "rect", x=start, y=y, width=end - start, height=BAR_HEIGHT - 1, fill=colour)
            _add(svg, "text", times(ratio) or "no result", x=end + 4, y=y + 9, font_size=10)


def draw(panels: dict[str, list[Result]]) -> str:
    """Every panel has the same rows."""
    names = [row.name for row in next(iter(panels.values()))]
    logs = [
        math.log2(row.speedup(rival, "cpu_ns") or 1)
        for rows in panels.values()
        for row in rows
        for rival in SERIES
    ]
    octaves = range(math.floor(min([0, *logs])), math.ceil(max([1, *logs])) + 1)
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(panels), TOP + ROW_HEIGHT * len(names) + 10
    svg = Element(
        "svg",
        {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "12"},
        viewBox=f"0 0 {width} {height}",
        width=str(width),
    )
    _add(svg, "rect", width=width, height=height, fill="white")
    title = "pyloop's speed-up, by CPU time for each operation"
    _add(svg, "text", title, x=10, y=18, font_size=14, font_weight="bold")
    for position, (label, colour) in enumerate(SERIES.values()):
        _add(svg, "rect", x=10 + position * 110, y=28, width=10, height=10, fill=colour)
        _add(svg, "text", label, x=25 + position * 110, y=37)
    for index, name in enumerate(names):
        y = TOP + index * ROW_HEIGHT + 15
        _add(svg, "text", name, x=LABEL_WIDTH - 14, y=y, text_anchor="end")
    for position, (version, rows) in enumerate(panels.items()):
        left = LABEL_WIDTH + position * PANEL_WIDTH
        _add(svg, "text", f"Python {version}", x=left, y=TOP - 27, font_weight="bold")
        _panel(svg, left, rows, octaves)
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"
