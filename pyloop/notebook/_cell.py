"""Running a cell's code as a main script."""

import asyncio
import builtins
import functools
import inspect
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from pyloop._asyncio.eager import start_at_once
from pyloop.tracing import mark


def as_script(code: CodeType, *namespaces: dict[str, Any]) -> Callable[[], None]:
    """Return a function that runs a cell. From its first await, it goes on as a task."""

    def cell() -> None:
        result = eval(code, *namespaces)
        if code.co_flags & inspect.CO_COROUTINE:
            result.__qualname__ = "cell"
            start_at_once(result, "cell").add_done_callback(end_of_cell)

    return cell


def end_of_cell(task: asyncio.Task[None]) -> None:
    """Raise the cell's exception, which ends the run."""
    if not task.cancelled():
        task.result()


@contextmanager
def marking_prints(*, echo: bool) -> Iterator[None]:
    """Make each print() to the cell's output a mark. Without `echo`, it is only a mark."""
    plain = builtins.print
    is_on = True  # the cell may keep a reference to the stand-in

    @functools.wraps(plain)
    def print(*values: object, file: Any = None, flush: bool = False, **options: Any) -> None:
        if not is_on or not (file is None or file is sys.stdout or file is sys.stderr):
            return plain(*values, file=file, flush=flush, **options)
        text = io.StringIO()
        plain(*values, file=text, **options)
        mark(text.getvalue().removesuffix("\n"))
        if echo:
            plain(text.getvalue(), end="", file=file, flush=flush)

    builtins.print = print
    try:
        yield
    finally:
        builtins.print, is_on = plain, False
