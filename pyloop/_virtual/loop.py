"""The loop with a virtual clock."""

import asyncio
import functools
import sys
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from typing import Any

from pyloop._asyncio.jobs import default_executor
from pyloop._loop import Loop
from pyloop._virtual.clock import VirtualClock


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
