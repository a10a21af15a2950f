"""The loop with a virtual clock, and the calls that steer it."""

import asyncio
import functools
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from typing import Any

from pyloop._asyncio.jobs import default_executor
from pyloop._asyncio.runs import any_running_loop
from pyloop._loop import Loop
from pyloop.testing._clock import END_OF_TIME, VirtualClock


def _noting_socket(name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    """Wrap a sock_*() method, so that its socket counts as the loop's between calls too."""
    method = getattr(Loop, name)

    @functools.wraps(method)
    async def wrapper(self: "VirtualLoop", sock: Any, *args: Any, **kwargs: Any) -> Any:
        self._clock.outside.sockets.add(sock)
        result = await method(self, sock, *args, **kwargs)
        if name == "sock_accept":
            self._clock.outside.sockets.add(result[0])
        return result

    return wrapper


class VirtualLoop(Loop):
    """A loop whose clock starts at 0 and jumps to the next timer whenever nothing can run."""

    def __init__(self, clock: Callable[[Loop], VirtualClock] = VirtualClock) -> None:
        super().__init__()
        self._clock = clock(self)

    def time(self) -> float:
        return self._clock.time()

    def create_future(self) -> asyncio.Future[Any]:
        future = super().create_future()
        # This call is all that a loop hears of a job given straight to an executor.
        if sys._getframe(1).f_code is asyncio.wrap_future.__code__:
            self._clock.outside.wrapped.add(future)
        return future

    async def shutdown_default_executor(self, *args: Any, **kwargs: Any) -> None:
        # asyncio waits for a thread of its own here, under a timeout.
        with self._clock.real_time() if default_executor(self) else nullcontext():
            await super().shutdown_default_executor(*args, **kwargs)

    sock_accept = _noting_socket("sock_accept")
    sock_connect = _noting_socket("sock_connect")
    sock_recv = _noting_socket("sock_recv")
    sock_recv_into = _noting_socket("sock_recv_into")
    sock_recvfrom = _noting_socket("sock_recvfrom")
    sock_recvfrom_into = _noting_socket("sock_recvfrom_into")
    sock_sendto = _noting_socket("sock_sendto")
    sock_sendall = _noting_socket("sock_sendall")


def new_virtual_loop() -> Loop:
    """Return a new loop on virtual time: a loop factory for asyncio.Runner or anyio."""
    return VirtualLoop()


def _running_clock(function: str) -> VirtualClock:
    loop = any_running_loop()
    if not isinstance(loop, VirtualLoop):
        raise RuntimeError(
            f"{function}() needs a running loop on virtual time: pass virtual_time=True to "
            "pyloop.run() or pyloop.run_script()"
        )
    return loop._clock


def _check_duration(function: str, seconds: float) -> None:
    if not isinstance(seconds, int | float | Real):
        raise TypeError(f"{function}() needs a number of seconds, not {seconds!r}")
    if not 0 <= seconds < END_OF_TIME:
        raise ValueError(f"{function}() needs from 0 seconds to 146 years, not {seconds!r}")


async def settle() -> None:
    """Wait until nothing more can run at the present time. The clock does not jump meanwhile.

    Timers that are already due run first. Threads and processes are not waited for.
    """
    clock = _running_clock("settle")
    settled = clock.loop.create_future()
    clock.settlers.append(settled)
    await settled


async def advance(seconds: float) -> None:
    """Let `seconds` pass, with each timer running at its own time, and then settle()."""
    _running_clock("advance")
    _check_duration("advance", seconds)
    await asyncio.sleep(seconds)
    await settle()


def spend(seconds: float) -> None:
    """Move the clock at once, as if the calling callback had computed for `seconds`."""
    clock = _running_clock("spend")
    _check_duration("spend", seconds)
    clock.spend(round(seconds * 1e9))


def real_time(loop: asyncio.AbstractEventLoop | None = None) -> AbstractContextManager[None]:
    """Return a context in which the virtual clock runs at real speed and never jumps.

    `loop` is the running one by default; any thread may name another. On a loop with a real clock
    this does nothing.
    """
    if loop is None and (loop := any_running_loop()) is None:
        raise RuntimeError("real_time() needs a running loop, or from another thread the loop")
    if not isinstance(loop, asyncio.AbstractEventLoop):
        raise TypeError(f"real_time() takes an event loop, not {loop!r}")
    return loop._clock.real_time() if isinstance(loop, VirtualLoop) else nullcontext()
