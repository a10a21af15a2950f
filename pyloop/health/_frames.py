"""Telling the user's own code from everything around it."""

import os
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from traceback import FrameSummary, StackSummary
from types import CodeType

from pyloop._callables import without_partials
from pyloop._directories import PYLOOP
from pyloop._loop import Loop

Frame = tuple[CodeType, int]

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PACKAGE_DIRECTORIES = {"site-packages", "dist-packages"}


def _distance(frame: Frame) -> int:
    """Rank a frame: the user's files, then generated code, installed packages and the runtime."""
    filename = frame[0].co_filename
    if filename.startswith((PYLOOP, "<frozen ")):
        return 3
    if not _PACKAGE_DIRECTORIES.isdisjoint(filename.split(os.sep)):
        return 2
    if filename.startswith(_STANDARD_LIBRARY):
        return 3
    return 1 if filename == "<string>" else 0


def within_callback(frames: Sequence[Frame]) -> list[Frame]:
    """Drop, from frames that go from the inside out, those that started the loop."""
    drive = Loop._drive.__code__
    inner = list(takewhile(lambda frame: frame[0] is not drive, frames))
    kept = dropwhile(lambda frame: frame[0].co_filename.startswith(PYLOOP), reversed(inner))
    return list(kept)[::-1]


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """Return the innermost frame among those nearest to the user."""
    return min(frames, key=_distance, default=None)


def summarize(frames: Sequence[Frame]) -> StackSummary:
    """Return the frames from the outside in, without reading any source file."""
    return StackSummary(
        FrameSummary(code.co_filename, lineno, code.co_name, lookup_line=False)
        for code, lineno in reversed(frames)
    )


def unwrap(callback: object) -> object:
    """Return the function or coroutine that a callback runs."""
    callback = without_partials(callback)
    get_coro = getattr(getattr(callback, "__self__", None), "get_coro", None)
    return callback if get_coro is None else get_coro()


def definition(target: object) -> Frame | None:
    """Return where a function or coroutine was defined."""
    code = getattr(target, "__code__", None) or getattr(target, "cr_code", None)
    return (code, code.co_firstlineno) if isinstance(code, CodeType) else None
