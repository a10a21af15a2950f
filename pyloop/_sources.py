"""Naming and reading the files that a trace or a stall points into."""

import linecache
import os
from collections.abc import Iterable

from pyloop._ipython import ipython_shell

WHOLE_FILE_LINES = 80
CONTEXT_LINES = 8
LONGEST_LINE = 300


def file_title(filename: str) -> str:
    """Return "In[3]" for a cell, whose file name is a hash, and otherwise the base name."""
    name_cell = getattr(getattr(ipython_shell(), "compile", None), "format_code_name", None)
    cell = name_cell(filename) if name_cell else None
    return str(cell[1]) if cell else os.path.basename(filename)


def place(filename: str | None, lineno: int | None) -> str:
    return "" if filename is None else f"{file_title(filename)}:{lineno}"


def excerpt(filename: str, linenos: Iterable[int]) -> list[tuple[int, str]]:
    """Return the numbered lines of a short file, or those of a long one around `linenos`."""
    lines = linecache.getlines(filename)
    wanted = set(range(1, len(lines) + 1))
    if len(lines) > WHOLE_FILE_LINES:
        reach = range(-CONTEXT_LINES, CONTEXT_LINES + 1)
        wanted &= {lineno + offset for lineno in linenos for offset in reach}
    return [(number, lines[number - 1].rstrip()[:LONGEST_LINE]) for number in sorted(wanted)]
