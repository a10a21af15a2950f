"""Putting a program that never heard of pyloop on it."""

import asyncio
import selectors
from typing import Any

from pyloop._asyncio.runs import current_policy
from pyloop._loop import Loop


class _SelectorLoop(Loop):
    """Stands in for asyncio's loop class, which programs such as uvicorn ask for by name."""

    def __init__(self, selector: selectors.BaseSelector | None = None) -> None:
        super().__init__()
        if selector is not None:
            selector.close()


def make_default() -> None:
    """Make pyloop the loop that asyncio creates."""
    for name in {"SelectorEventLoop", "EventLoop"}.intersection(dir(asyncio)):
        setattr(asyncio, name, _SelectorLoop)
    policy: Any = type(current_policy())
    policy.new_event_loop = lambda self: _SelectorLoop()
