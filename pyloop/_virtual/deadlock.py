"""The error for a loop in which nothing can ever run again."""

import asyncio
import re
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any


class DeadlockError(RuntimeError):
    """On virtual time, nothing is ready, no timer is set and no outside work is under way."""


def _frames(awaitable: object) -> Iterator[tuple[FrameType, int]]:
    """Follow a chain of awaits to its end. Task.get_stack() gives only the outermost frame."""
    while frame := getattr(awaitable, "cr_frame", None) or getattr(awaitable, "gi_frame", None):
        yield frame, frame.f_lineno
        awaitable = getattr(awaitable, "cr_await", None) or getattr(awaitable, "gi_yieldfrom", None)


def _natural_order(task: asyncio.Task[Any]) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), task.get_name())


def deadlock(loop: asyncio.AbstractEventLoop) -> DeadlockError:
    """Return the error, with the stack of each of the loop's tasks."""
    lines = [
        f"deadlock at {loop.time():g} s of virtual time: nothing can run and no timer is set\n"
    ]
    for task in sorted(asyncio.all_tasks(loop), key=_natural_order):
        lines.append(f"\nTask {task.get_name()!r} is waiting (most recent call last):\n")
        lines += traceback.StackSummary.extract(_frames(task.get_coro())).format()
    lines.append(
        "\nTo wait for a thread of your own, a signal or a client from outside this loop, "
        "use `with pyloop.testing.real_time():`."
    )
    return DeadlockError("".join(lines))
