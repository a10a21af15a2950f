"""The sock_*() calls that have a native path. They stay real coroutines, as asyncio's are."""

from socket import socket
from typing import Any

from pyloop._asyncio.bridge import AsyncioLoop
from pyloop._core import SocketWait, sock_connect, sock_recv, sock_recv_into, sock_sendall


# The same few lines stand in each method because a shared coroutine would cost a frame a message.
class SocketLoop(AsyncioLoop):
    async def sock_recv(self, sock: socket, n: int) -> Any:  # type: ignore[override,unused-ignore]
        outcome = sock_recv(self, sock, n)
        if type(outcome) is SocketWait:
            with outcome as future:
                return await future
        return await super().sock_recv(sock, n) if outcome is NotImplemented else outcome

    async def sock_recv_into(self, sock: socket, buf: Any) -> Any:
        outcome = sock_recv_into(self, sock, buf)
        if type(outcome) is SocketWait:
            with outcome as future:
                return await future
        return await super().sock_recv_into(sock, buf) if outcome is NotImplemented else outcome

    async def sock_sendall(self, sock: socket, data: Any) -> None:
        outcome = sock_sendall(self, sock, data)
        if outcome is NotImplemented:
            await super().sock_sendall(sock, data)
        elif outcome is not None:
            with outcome as future:
                await future

    async def sock_connect(self, sock: socket, address: Any) -> None:
        outcome = sock_connect(self, sock, address)
        if outcome is NotImplemented:
            await super().sock_connect(sock, address)
        elif outcome is not None:
            with outcome as future:
                await future
