"""Plain-text tables."""

from collections.abc import Collection, Iterable, Sequence

from pyloop._words import printable

SHOWN_ROWS = 40


def columns(
    heads: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()
) -> str:
    """Align rows under their heads, leaving out any column that is empty."""
    body = [[printable(cell) for cell in row] for row in rows]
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


def milliseconds(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
