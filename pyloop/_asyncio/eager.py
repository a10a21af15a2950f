"""Starting a task eagerly, which asyncio does by itself only from Python 3.12."""

import asyncio
import contextvars
import sys
from collections.abc import Callable, Coroutine
from typing import Any


def start_at_once(coroutine: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
    """Return a task that has taken its first step."""
    loop: Any = asyncio.get_running_loop()
    if sys.version_info >= (3, 12):
        return asyncio.Task(coroutine, loop=loop, name=name, eager_start=True)
    else:
        first_steps: list[Callable[[], None]] = []

        def keep(step: Callable[[], None], context: contextvars.Context) -> None:
            first_steps.append(lambda: context.run(step))

        loop.call_soon = keep
        try:
            task = asyncio.Task(coroutine, loop=loop, name=name)
        finally:
            del loop.call_soon
        first_steps[0]()
        return task
