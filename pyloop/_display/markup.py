"""The pieces that every display is made of.

A notebook that is not trusted loses its scripts, style sheets, classes and inline SVG, and GitHub
drops inline styles too. So a display is plain tables and images, and colour never stands alone.
"""

import html
from collections.abc import Collection, Iterable, Sequence

from pyloop._words import printable

AMBER, BLUE, GREEN, GREY = "#d4820a", "#3b82f6", "#22a05a", "#838c99"
ORANGE, PINK, PURPLE, RED, TEAL = "#e8662a", "#d9549f", "#9b62e8", "#e5484d", "#14a0b0"

_CELL = "padding:4px 12px 4px 6px;vertical-align:top;border-bottom:1px solid #8883"


def shorten(text: str, limit: int = 200) -> str:
    """Return one line of at most `limit` characters, with the unprintable ones escaped."""
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"


def code(text: str, limit: int = 200) -> str:
    """Return users' text as HTML. MathJax, which would typeset `$x$`, skips <code>."""
    style = "background-color:transparent;color:inherit;padding:0;white-space:pre-wrap"
    return f'<code style="{style}">{html.escape(shorten(text, limit))}</code>'


def duration(ms: float) -> str:
    if ms >= 10_000:
        return f"{ms / 1000:,.0f} s"
    decimals = 0 if ms >= 99.95 or ms == 0 else 1 if ms >= 10 else 2 if ms >= 0.1 else 3
    return f"{ms:,.{decimals}f} ms"


def badge(content: str, colour: str) -> str:
    style = f"background-color:{colour}38;border-radius:4px;padding:1px 6px;white-space:nowrap"
    return f'<b style="{style}">{content}</b>'


def faint(content: str) -> str:
    return f'<span style="opacity:0.7">{content}</span>'


def paragraph(content: str) -> str:
    return f'<p style="margin:6px 0">{content}</p>'


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()) -> str:
    """Return a table of cells that are HTML already."""

    def row(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(
            f'<{tag} style="{_CELL};'
            f'text-align:{"right;white-space:nowrap" if head in right else "left"}">{cell}</{tag}>'
            for head, cell in zip(heads, cells, strict=True)
        )
        return f'<tr style="background-color:transparent">{inner}</tr>'

    return (
        '<table style="border-collapse:collapse;table-layout:auto;margin:6px 0;font-size:13px">'
        f"<thead>{row('th', heads)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table>"
    )


def block(*parts: str) -> str:
    return f'<div style="font-family:system-ui,sans-serif;font-size:14px">{"".join(parts)}</div>'
