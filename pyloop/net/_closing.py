"""The close phase in libuv's order: of the sockets closed in an iteration, the last is first."""

import contextvars
import threading
import weakref
from collections.abc import Callable

from pyloop import _core


class _Batch:
    def __init__(self, loop: object) -> None:
        self.loop = loop
        self.has_begun = False
        self.waiting: list[tuple[contextvars.Context, Callable[[], None]]] = []

    def announce_close(self) -> None:
        self.has_begun = True
        context, callback = self.waiting.pop()
        context.run(callback)


_latest = threading.local()  # a weak reference: only the loop's queue keeps a batch


def in_close_phase(callback: Callable[[], None]) -> None:
    loop = _core.running_loop("destroy")
    batch = _latest.batch() if hasattr(_latest, "batch") else None
    if batch is None or batch.has_begun or batch.loop is not loop:
        batch = _Batch(loop)
        _latest.batch = weakref.ref(batch)
    _core.queue_close(batch.announce_close)
    batch.waiting.append((contextvars.copy_context(), callback))
