"""Taking over the calling thread for one run."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def own_thread(function: str) -> Iterator[None]:
    """Refuse to start inside another loop, and leave no current event loop behind."""
    if asyncio._get_running_loop() is not None:
        raise RuntimeError(f"pyloop.{function}() cannot be called from a running event loop")
    try:
        yield
    finally:
        asyncio.set_event_loop(None)
