"""Stopping a worker without losing a request."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

_DRAIN_S = 2.0
_DRAIN_STEP_S = 0.1


def drain_limit_s(worker: Any) -> float:
    return min(_DRAIN_S, float(worker.cfg.graceful_timeout) / 2)


async def drain(
    worker: Any, connections: Callable[[], Collection[Any]], retire: Callable[[Any], None]
) -> None:
    """Stop accepting, and give each open connection time for one last request.

    Both frameworks close idle connections as soon as they stop, which loses any request that is
    on its way. retire(connection) makes the next response say `Connection: close` instead.
    """
    loop = asyncio.get_running_loop()
    for listener in worker.sockets:
        # Closing the server now would drop clients that are accepted but have no transport yet.
        loop.remove_reader(listener.fileno())
    deadline = loop.time() + drain_limit_s(worker)
    retired: set[Any] = set()
    while True:
        for connection in set(connections()) - retired:
            retired.add(connection)
            retire(connection)
        await asyncio.sleep(_DRAIN_STEP_S)
        if not connections() or loop.time() >= deadline:
            return
