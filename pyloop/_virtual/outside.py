"""Work outside a loop that may yet wake it, and that a virtual clock must not jump past."""

import asyncio
import sys
import threading
from collections.abc import Container, Iterable
from typing import Any
from weakref import WeakSet

from pyloop import _core
from pyloop._loop import Loop
from pyloop._virtual.peers import Endpoint, Peers

_JOB_KINDS = {"ExecutorJob", "Subprocess"}


def _anyio_is_working(loop: Loop) -> bool:
    """A worker marks its job as done only after it has sent the result to the loop."""
    worker_type = getattr(sys.modules.get("anyio._backends._asyncio"), "WorkerThread", None)
    if worker_type is None:
        return False
    workers: list[Any] = [each for each in threading.enumerate() if isinstance(each, worker_type)]
    return any(
        worker.queue.unfinished_tasks
        and getattr(worker, "loop", loop) is loop
        and worker is not threading.current_thread()
        for worker in workers
    )


class Outside:
    def __init__(self, loop: Loop, simulation: _core.Simulation) -> None:
        self._loop = loop
        self._simulation = simulation
        self.sockets: WeakSet[Any] = WeakSet()  # those that the loop's sock_*() calls have used
        self.wrapped: set[asyncio.Future[Any]] = set()  # unfinished, from asyncio.wrap_future()
        # Inodes that has_peers() has waited for, less those whose peer has joined the loop since.
        self.strangers: set[int] = set()
        self._outside: list[tuple[Endpoint, _core.Handle]] = []
        self._surveyed: object = None
        self._peers = Peers([])
        self._waiting: list[tuple[Endpoint, bool, _core.Handle]] = []

    def has_jobs(self) -> bool:
        """Whether a thread or a process is working for the loop. Ask before polling."""
        return self._simulation.pool_jobs > 0 or self.has_jobs_beside_pool()

    def has_jobs_beside_pool(self) -> bool:
        self.wrapped -= {future for future in self.wrapped if future.done()}
        is_held = not _JOB_KINDS.isdisjoint(self._loop._holds.values())
        return is_held or bool(self.wrapped) or _anyio_is_working(self._loop)

    def has_peers(self, ready: Container[_core.Handle] = ()) -> bool:
        """Whether a watcher that is not `ready` waits for something outside the loop."""
        self._survey()
        outside = {end.inode for end, handle in self._outside if handle not in ready}
        self.strangers |= outside
        return bool(outside)

    def has_watchers(self) -> bool:
        self._survey()
        return bool(self._waiting)

    def has_bytes_in_flight(self, ready: Container[_core.Handle] = ()) -> bool:
        """Whether the kernel has yet to deliver something to a reader. Ask before polling."""
        self._survey()
        return any(
            reads and handle not in ready and self._peers.is_owed(endpoint)
            for endpoint, reads, handle in self._waiting
        )

    def _unwatched(self) -> Iterable[int]:
        transports = self._loop._open_transports()
        files = [
            each.get_extra_info("socket") or each.get_extra_info("pipe") for each in transports
        ]
        return (file.fileno() for file in [*files, *self.sockets] if file is not None)

    def _survey(self) -> None:
        watches = self._simulation.watches()
        # Handles that are kept cannot give their identity to others.
        state = (watches, [id(watch[3]) for watch in watches], len(self.sockets))
        if state == self._surveyed:
            return
        self._surveyed = state
        watches = [watch for watch in watches if watch[0] != self._loop._signal_fd()]
        descriptors = {watch[0] for watch in watches}.union(self._unwatched())
        found = {fd: endpoint for fd in descriptors if (endpoint := Endpoint.of(fd))}
        self._peers = Peers(found.values())
        # An unreferenced watcher on anything but a socket is the loop's own.
        self._waiting = [
            (found[fd], reads, handle)
            for fd, reads, is_referenced, handle in watches
            if fd in found and (is_referenced or found[fd].is_socket)
        ]
        inside = {end.inode for end in found.values() if self._peers.is_inside(end)}
        self.strangers -= inside
        self._outside = [(end, each) for end, _, each in self._waiting if end.inode not in inside]
