from collections.abc import Callable
from typing import Any, TypeAlias, final

from _typeshed import StrOrBytesPath

from pyloop._core._loop import LoopBase

_Function: TypeAlias = Callable[..., object]

@final
class Pool:
    def close(self) -> None: ...

@final
class PoolJob: ...

# These four submit a job on behalf of `public`. Its result passes through `convert` to
# `callback(error, result)` or, without a callback, to the Promise that they return.

def pool_call(
    public: _Function,
    callback: _Function | None,
    convert: _Function | None,
    kind: int,
    function: _Function,
    args: tuple[object, ...],
    /,
) -> Any: ...
def pool_read_file(
    public: _Function,
    callback: _Function | None,
    convert: _Function | None,
    path: StrOrBytesPath,
    /,
) -> Any: ...
def pool_write_file(
    public: _Function,
    callback: _Function | None,
    convert: _Function | None,
    path: StrOrBytesPath,
    data: bytes,
    flags: int,
    mode: int,
    /,
) -> Any: ...
def pool_stat(
    public: _Function,
    callback: _Function | None,
    convert: _Function | None,
    path: StrOrBytesPath,
    follow_symlinks: bool,
    /,
) -> Any: ...
def pool_stats() -> tuple[int, int, int, int, int, int]:
    """Size, busy, queued, completed, and the total and longest waits in nanoseconds."""

def pool_jobs(loop: LoopBase, /) -> list[str]:
    """The resource name of each job whose callback has not reached the ready queue."""

def drop_pool_jobs(loop: LoopBase, /) -> None:
    """Cancel those jobs' callbacks, and the jobs too unless they have begun or change files."""
