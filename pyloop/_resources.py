"""What keeps a script alive."""

import asyncio

from pyloop import _core
from pyloop._phases import QUEUES, Queue

_KINDS = {
    Queue.TIMEOUT: "Timeout",
    Queue.INTERVAL: "Timeout",
    Queue.IMMEDIATE: "Immediate",
    Queue.TIMER: "TimerHandle",
    Queue.READY: "Handle",
    Queue.PENDING: "Handle",
    Queue.CLOSE: "Handle",
    Queue.IO: "Watcher",
}


def active_resources() -> list[str]:
    """Name each referenced thing that keeps the running loop alive.

    As in Node, a running timer is listed and a running immediate is not, and timers and then
    immediates come last.
    """
    loop = _core.running_loop("active_resources")
    handles = {id(handle): handle for handle in loop._waiting()}
    kinds = [_KINDS.get(QUEUES[handle._queue]) for handle in handles.values()]
    transports = [reference() for reference in loop._native_transports()]
    found = [
        *_core.pool_jobs(loop),
        *loop._holds.values(),
        *["Task"] * len(asyncio.all_tasks(loop)),
        *["Transport" for transport in transports if transport and transport._referenced],
        *filter(None, kinds),
    ]
    return sorted(found, key=lambda kind: (kind == "Immediate", kind == "Timeout"))
