"""Plain-text tables."""

import os
from collections.abc import Collection, Iterable, Sequence

SHOWN_ROWS = 40


def columns(
    heads: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()
) -> str:
    """Align rows under their heads, leaving out any column that is empty."""
    body = [[_printable(cell) for cell in row] for row in rows]
    kept = [i for i in range(len(heads)) if not body or any(row[i] for row in body)]
    lines = [heads, *body]
    widths = {i: max(len(line[i]) for line in lines) for i in kept}
    return "\n".join(
        "  ".join(
            line[i].rjust(width) if heads[i] in right else line[i].ljust(width)
            for i, width in widths.items()
        ).rstrip()
        for line in lines
    )


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def place(filename: str | None, lineno: int | None) -> str:
    return "" if filename is None else f"{os.path.basename(filename)}:{lineno}"


def milliseconds(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def incomplete(dropped: int, limit: int) -> str:
    return (
        f"The trace is incomplete: it reached its limit of {limit} entries and dropped {dropped} "
        "more. Raise the limit, or trace less."
    )
