import asyncio
from collections.abc import Callable
from typing import Any, Self, final

from _typeshed import StrOrBytesPath

from pyloop._core._loop import LoopBase

@final
class ExecutorBell:
    def close(self) -> None: ...

@final
class ExecutorJob:
    @property
    def future(self) -> Self: ...
    def run(self, *context: object) -> None: ...
    def cancel(self) -> None: ...

@final
class ExecutorQueue:
    def __new__(cls) -> Self: ...
    @property
    def is_inherited(self) -> bool:
        """Whether it was made before this process was forked."""
    def offer(
        self,
        loop: LoopBase,
        holds: dict[object, str],
        function: Callable[..., Any],
        args: tuple[Any, ...],
        may_wait: bool,
        /,
    ) -> asyncio.Future[Any] | None:
        """Queue a job, unless the workers were told to end, or it may not wait and none is idle."""
    def put(self, item: object, /) -> None: ...
    def get(self, block: bool = True) -> object:
        """Run jobs until something else is next, and return that. It always blocks."""
    def get_nowait(self) -> object: ...
    def qsize(self) -> int: ...
    def empty(self) -> bool: ...
    def has_enough_workers(self) -> bool:
        """Whether there is an idle worker for each item."""

def stamp_files(*paths: bytes) -> bytes | None:
    """A value that changes whenever one of the files does, or None just after a change."""

def loopback_routes() -> int:
    """A value that tells which of 127.0.0.1 and ::1 can be reached."""

def open_process(pid: int, /) -> int | None:
    """A descriptor that becomes readable when the process ends, or None if there can be none."""

def can_spawn() -> bool:
    """Whether the kernel has what spawn() needs."""

def spawn(
    programs: tuple[StrOrBytesPath, ...],
    args: tuple[StrOrBytesPath, ...],
    environment: tuple[bytes, ...] | None,
    directory: StrOrBytesPath | None,
    streams: tuple[int, int, int],
    starts_session: bool,
    /,
) -> tuple[int, int, int]:
    """Run the first of `programs` that can be run. Return its pid, an errno or 0, and what failed:
    0 for the set-up, 1 for the directory and 2 for the program."""
