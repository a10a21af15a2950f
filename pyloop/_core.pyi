# The extension, part by part.

import asyncio
from collections.abc import Callable, Coroutine, Generator, Iterable
from contextvars import Context
from socket import socket
from traceback import StackSummary
from types import CodeType, GenericAlias
from typing import (
    Any,
    Final,
    Generic,
    Literal,
    Never,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
    final,
    overload,
    type_check_only,
)

from _typeshed import FileDescriptorLike, StrOrBytesPath, structseq
from typing_extensions import disjoint_base

from pyloop._loop import Loop

# csrc/loop

_T = TypeVar("_T")
_Ts = TypeVarTuple("_Ts")

class TimeoutOverflowWarning(RuntimeWarning): ...
class TimeoutNegativeWarning(RuntimeWarning): ...
class TimeoutNaNWarning(RuntimeWarning): ...

@disjoint_base
class Handle(asyncio.Handle):
    _source_traceback: StackSummary | None
    @property
    def _callback(self) -> Any: ...
    @property
    def _queue(self) -> int: ...
    def get_context(self) -> Context: ...

@final
class TimerHandle(asyncio.TimerHandle):
    def get_context(self) -> Context: ...

@final
class Immediate(Handle):
    def ref(self) -> Self: ...
    def unref(self) -> Self: ...
    def has_ref(self) -> bool: ...

@final
class Timeout(Handle):
    def ref(self) -> Self: ...
    def unref(self) -> Self: ...
    def has_ref(self) -> bool: ...
    def refresh(self) -> Self: ...
    def __int__(self) -> int: ...

@disjoint_base
class LoopBase:
    _stopping: bool
    def __new__(cls, *args: object, **kwargs: object) -> Self: ...
    @property
    def _phase(self) -> int: ...
    @property
    def _current_handle(self) -> Handle | None: ...
    def call_soon(
        self, callback: Callable[[*_Ts], object], *args: *_Ts, context: Context | None = None
    ) -> asyncio.Handle: ...
    def call_soon_threadsafe(
        self, callback: Callable[[*_Ts], object], *args: *_Ts, context: Context | None = None
    ) -> asyncio.Handle: ...
    def call_later(
        self,
        delay: float,
        callback: Callable[[*_Ts], object],
        *args: *_Ts,
        context: Context | None = None,
    ) -> asyncio.TimerHandle: ...
    def call_at(
        self,
        when: float,
        callback: Callable[[*_Ts], object],
        *args: *_Ts,
        context: Context | None = None,
    ) -> asyncio.TimerHandle: ...
    def create_future(self) -> asyncio.Future[Any]: ...
    def create_task(
        self,
        coro: Coroutine[Any, Any, _T] | Any,
        *,
        name: object = None,
        context: Context | None = None,
        **kwargs: Any,
    ) -> asyncio.Task[_T]: ...
    def time(self) -> float: ...
    def get_debug(self) -> bool: ...
    def is_closed(self) -> bool: ...
    def is_running(self) -> bool: ...
    def _add_reader(
        self,
        fd: FileDescriptorLike,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> Handle: ...
    def _remove_reader(self, fd: FileDescriptorLike, /) -> bool: ...
    def _reference_reader(self, fd: FileDescriptorLike, referenced: bool, /) -> None:
        """Set whether the descriptor's reader keeps a script alive."""
    def _watch_of(self, fd: FileDescriptorLike, /) -> tuple[Handle | None, Handle | None, Any]:
        """The descriptor's reader and writer, and a weak reference to its native transport."""
    def _native_transports(self) -> list[Callable[[], Any]]:
        """Weak references to the open ones."""
    def _waiting(self) -> list[Handle]:
        """The referenced handles in every queue, perhaps more than once."""
    def _drop_node_work(self) -> None:
        """Cancel everything that waits in a Node-style queue."""
    def _while_running(self, body: Callable[[], _T], /) -> _T:
        """Call `body` with the loop marked as running. It may call _turn() and _call_main()."""
    def _turn(self, until_idle: bool, /) -> bool:
        """Iterate until stop(), or also until idle, and then say whether there was any work."""
    def _call_main(self, context: Context, function: Callable[..., Any], /, *args: object) -> Any:
        """Run a function as a callback outside any phase. Its result is None if it raised."""
    def _abort(self, error: BaseException, /) -> bool:
        """End the run with this error after the current callback, unless another came first."""

def next_tick(callback: Callable[[*_Ts], object], /, *args: *_Ts) -> None: ...
def queue_microtask(callback: Callable[[*_Ts], object], /, *args: *_Ts) -> None: ...
def queue_pending(callback: Callable[[*_Ts], object], /, *args: *_Ts) -> None: ...
def queue_close(callback: Callable[[*_Ts], object], /, *args: *_Ts) -> None: ...
def set_immediate(callback: Callable[[*_Ts], object], /, *args: *_Ts) -> Immediate: ...
def set_timeout(
    callback: Callable[[*_Ts], object], delay_ms: float = 1, *args: *_Ts
) -> Timeout: ...
def set_interval(
    callback: Callable[[*_Ts], object], delay_ms: float = 1, *args: *_Ts
) -> Timeout: ...
def clear_timeout(timeout: Timeout | int | None, /) -> None: ...
def clear_interval(timeout: Timeout | int | None, /) -> None: ...
def clear_immediate(immediate: Immediate | None, /) -> None: ...
@overload
def running_loop(function: str, /) -> Loop: ...
@overload
def running_loop(function: None, /) -> Loop | None: ...

# csrc/promise

_U = TypeVar("_U")
_V = TypeVar("_V")
_T_co = TypeVar("_T_co", covariant=True)
_T_contra = TypeVar("_T_contra", contravariant=True)

_Followed: TypeAlias = Promise[_T] | asyncio.Future[_T] | Coroutine[Any, Any, _T]

class _Resolve(Protocol[_T_contra]):
    def __call__(self, value: _Followed[_T_contra] | _T_contra = ..., /) -> None: ...

class _Reject(Protocol):
    def __call__(self, reason: object = None, /) -> None: ...

class AggregateError(Exception):
    errors: list[Any]

class RejectionError(Exception):
    reason: Any

@final
class Settled(structseq[Any], tuple[Literal["fulfilled", "rejected"], _T_co | None, Any]):
    __match_args__: Final = ("status", "value", "reason")
    @property
    def status(self) -> Literal["fulfilled", "rejected"]: ...
    @property
    def value(self) -> _T_co | None: ...
    @property
    def reason(self) -> Any: ...

@final
class Resolvers(structseq[Any], tuple[Promise[_T], _Resolve[_T], _Reject]):
    __match_args__: Final = ("promise", "resolve", "reject")
    @property
    def promise(self) -> Promise[_T]: ...
    @property
    def resolve(self) -> _Resolve[_T]: ...
    @property
    def reject(self) -> _Reject: ...

@final
class Resolver:
    @property
    def __name__(self) -> str: ...
    def __call__(self, value: object = None, /) -> None: ...

@final
class Awaiter:
    def __iter__(self) -> Awaiter: ...
    def __next__(self) -> Any: ...

@final
class PromisePart:
    def close(self) -> None: ...

@final
class Promise(Generic[_T_co]):
    def __new__(cls, executor: Callable[[_Resolve[_T_co], _Reject], object]) -> Promise[_T_co]: ...
    def __class_getitem__(cls, item: Any, /) -> GenericAlias: ...
    def __await__(self) -> Generator[Any, None, _T_co]: ...
    @property
    def state(self) -> Literal["pending", "fulfilled", "rejected"]: ...
    @overload
    def then(
        self, on_value: Callable[[_T_co], _Followed[_U]], on_error: None = None
    ) -> Promise[_U]: ...
    @overload
    def then(self, on_value: Callable[[_T_co], _U], on_error: None = None) -> Promise[_U]: ...
    @overload
    def then(
        self,
        on_value: Callable[[_T_co], _Followed[_U]],
        on_error: Callable[[Any], _Followed[_V] | _V],
    ) -> Promise[_U | _V]: ...
    @overload
    def then(
        self, on_value: Callable[[_T_co], _U], on_error: Callable[[Any], _Followed[_V] | _V]
    ) -> Promise[_U | _V]: ...
    @overload
    def then(
        self, on_value: None = None, on_error: Callable[[Any], _Followed[_V] | _V] | None = None
    ) -> Promise[_T_co | _V]: ...
    @overload
    def catch(self, on_error: Callable[[Any], _Followed[_U]], /) -> Promise[_T_co | _U]: ...
    @overload
    def catch(self, on_error: Callable[[Any], _U], /) -> Promise[_T_co | _U]: ...
    def finally_(self, callback: Callable[[], object], /) -> Promise[_T_co]: ...
    @overload
    @classmethod
    def resolve(cls, value: None = None, /) -> Promise[None]: ...
    @overload
    @classmethod
    def resolve(cls, value: _Followed[_U], /) -> Promise[_U]: ...
    @overload
    @classmethod
    def resolve(cls, value: _U, /) -> Promise[_U]: ...
    @classmethod
    def reject(cls, reason: object, /) -> Promise[Never]: ...
    @classmethod
    def with_resolvers(cls) -> Resolvers[Any]: ...
    @overload
    @classmethod
    def all(cls, items: Iterable[_Followed[_U]], /) -> Promise[list[_U]]: ...
    @overload
    @classmethod
    def all(cls, items: Iterable[object], /) -> Promise[list[Any]]: ...
    @overload
    @classmethod
    def all_settled(cls, items: Iterable[_Followed[_U]], /) -> Promise[list[Settled[_U]]]: ...
    @overload
    @classmethod
    def all_settled(cls, items: Iterable[object], /) -> Promise[list[Settled[Any]]]: ...
    @overload
    @classmethod
    def any(cls, items: Iterable[_Followed[_U]], /) -> Promise[_U]: ...
    @overload
    @classmethod
    def any(cls, items: Iterable[object], /) -> Promise[Any]: ...
    @overload
    @classmethod
    def race(cls, items: Iterable[_Followed[_U]], /) -> Promise[_U]: ...
    @overload
    @classmethod
    def race(cls, items: Iterable[object], /) -> Promise[Any]: ...

def start_async_function(coroutine: Coroutine[Any, Any, _T], /) -> Promise[_T]: ...

# csrc/io

@final
class SocketTransport(asyncio.Transport):
    max_size: int
    _on_drained: Callable[[], object] | None
    @property
    def _error(self) -> BaseException | None: ...
    @property
    def _context(self) -> Context: ...
    @property
    def _referenced(self) -> bool: ...
    def _set_referenced(self, referenced: bool, /) -> None: ...
    def _call_connection_lost(self, error: BaseException | None, /) -> None: ...
    def _force_close(self, error: BaseException | None, /) -> None: ...

@final
class SocketWait(Handle):
    def __enter__(self) -> asyncio.Future[Any]: ...
    def __exit__(self, *details: object) -> None: ...

@final
class TlsShortcut:
    def __new__(cls, *parts: object) -> Self: ...

@final
class DatagramShortcut:
    def __new__(
        cls, loop: LoopBase, transport: object, sock: socket, remote: object, connected: bool, /
    ) -> Self: ...
    def sendto(self, data: bytes | bytearray | memoryview, addr: Any = None) -> None: ...
    def start_reading(self, transport: object, context: Context, /) -> None: ...

def open_stream(
    loop: LoopBase,
    sock: socket,
    protocol: asyncio.BaseProtocol,
    waiter: asyncio.Future[None] | None,
    extra: dict[str, Any] | None,
    server: object,
    context: Context | None,
    /,
) -> SocketTransport: ...
def start_accepting(
    loop: LoopBase,
    sock: socket,
    settings: tuple[Callable[[], object], object, int, int, Callable[[], object]],
    context: Context | None,
    /,
) -> None: ...
def flush_writes(loop: LoopBase, /) -> None: ...
def is_ipv4_address(address: object, /) -> bool: ...
def sock_recv(loop: LoopBase, sock: socket, n: int, /) -> Any: ...
def sock_recv_into(loop: LoopBase, sock: socket, buf: object, /) -> Any: ...
def sock_sendall(loop: LoopBase, sock: socket, data: object, /) -> Any: ...
def sock_connect(loop: LoopBase, sock: socket, address: object, /) -> Any: ...
def read_fifo(loop: LoopBase, fd: int, limit: int, /) -> bytes: ...
def take_up_to(reader: asyncio.StreamReader, n: int, has_waited: bool, /) -> bytes | None: ...
def take_exactly(reader: asyncio.StreamReader, n: int, has_waited: bool, /) -> bytes | None: ...
def take_until(
    reader: asyncio.StreamReader, separator: object, has_waited: bool, /
) -> bytes | None: ...
def start_waiting(reader: asyncio.StreamReader, /) -> asyncio.Future[None] | None: ...

# Methods, for class bodies.
feed_data: Any
tls_write: Any

# csrc/pool: libuv's thread pool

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

# csrc/pool: asyncio's executor, the resolver and child processes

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

# csrc/observe: health

@final
class DelaySampler:
    def __new__(cls, resolution_ns: int, node_style: bool, /) -> Self: ...
    def _attach(self, loop: Loop, /) -> None: ...
    def _detach(self, loop: Loop, /) -> None: ...
    def buckets(self, reset: bool, /) -> dict[int, int]:
        """The lowest value and the count of each bucket in use, in rising order."""
    def reset(self) -> None: ...
    def record(self, delay_ns: int, /) -> None: ...

@type_check_only
class WatchdogListener(Protocol):
    def on_stall(self, stretch: tuple[Any, ...], /) -> None:
        """Hear of a stall, in the loop's thread. The layout is pyloop.health._diagnosis.Stretch."""
    def on_stuck(self, lasted_ns: int, sample: list[Any], /) -> None:
        """Hear, in the sampler's thread, of a callback that has still not returned."""
    def start_sampler(self) -> None:
        """Start a sampler's thread, because a fork left the old one behind."""

@final
class Watchdog:
    def __new__(cls, loop: Loop, threshold_ns: int, listener: WatchdogListener, /) -> Self: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def sample(self, current_task: Callable[[Loop], object], /) -> None:
        """Be the sampler's thread until stop()."""
    def on_collection(self, phase: str, info: dict[str, int], /) -> None: ...

def loop_times(loop: Loop, /) -> tuple[int, int]:
    """Nanoseconds idle and active."""

def loop_counts(loop: Loop, /) -> tuple[int, ...]:
    """The fields of LoopStats."""

# csrc/observe: traces

_Entry: TypeAlias = tuple[
    int,  # kind
    float,  # time, in milliseconds
    float | None,  # end, or due time
    float,  # a run's length on the real clock
    int,  # which handle
    int,  # iteration
    int,  # phase
    int,  # queue
    bool,  # whether it was made in the running loop's thread
    bool,  # whether the latest run made it
    bool,  # whether the detail is a label
    str | None,  # name or label
    CodeType | str | None,  # detail: the callback's code, its class's name or its label
    str | None,  # task
    str | None,  # file
    int | None,  # line
]

@final
class Recorder:
    """The raw log of one trace."""

    @property
    def dropped(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, position: int, /) -> _Entry: ...
    def labels(self) -> list[str]: ...
    def attach(self, loop: Loop, /) -> None:
        """Follow this loop, in place of any other, until either is closed."""
    def close(self) -> None: ...

def open_recorder(limit: int, hidden: tuple[str, ...], boundary: CodeType, /) -> Recorder:
    """Start a log. Lines are sought above `boundary`, in files that start with no `hidden`."""

def mark(label: str, /) -> None: ...

# csrc/simulation

@disjoint_base
class Simulation:
    """Gives a new loop a clock that starts at 0. A subclass defines _on_poll() and close()."""

    def __new__(cls, loop: LoopBase, /, *args: object) -> Self: ...
    @property
    def now_ns(self) -> int: ...
    @property
    def is_busy(self) -> bool:
        """Whether the loop has work ready, or is stopping."""
    @property
    def pool_jobs(self) -> int:
        """How many of the loop's pool jobs have not finished."""
    def move_to(self, time_ns: int, /) -> None:
        """Move the clock forward. An earlier time is ignored."""
    def set_flowing(self, flows: bool, /) -> None:
        """Set whether the clock also runs at real speed, and wake the loop."""
    def poll(self, timeout_ns: int, /) -> bool:
        """Really poll, and say whether anything happened or is ready. For _on_poll() only."""
    def take_ready(self) -> list[Handle]:
        """Empty the ready queue. For _on_poll() only."""
    def make_ready(self, handle: Handle, /) -> None: ...
    def is_from_thread(self, handle: Handle, /) -> bool: ...
    def is_slow_job(self, handle: Handle, /) -> bool:
        """Whether this is a pool job that may take only half of the threads."""
    def follow(self, wanted: bool, /) -> None:
        """Set whether _on_begin(), _on_end(), _on_schedule() and _on_timeouts() are called."""
    def next_timers(self) -> tuple[float, int]:
        """The earliest of asyncio's timers, in seconds, and of Node's, in nanoseconds."""
    def timers(self) -> list[tuple[int, float, asyncio.TimerHandle]]:
        """asyncio's timers: rank among equals, deadline and handle."""
    def timeout_lists(self) -> list[tuple[int, int, int, list[int]]]:
        """Node's timer lists: rank among equals, delay in ms, expiry and deadlines in ns."""
    def watches(self) -> list[tuple[int, bool, bool, Handle]]:
        """Watchers: descriptor, whether it reads, whether it is referenced, and handle."""
