"""create_connection(), which goes straight to the socket for an IPv4 address with no options."""

import asyncio
import socket
from functools import wraps
from typing import TYPE_CHECKING, Any

from pyloop._asyncio.bridge import AsyncioLoop
from pyloop._asyncio.patches import is_original
from pyloop._core import is_ipv4_address

_Base: Any = asyncio.SelectorEventLoop
# What the short way stands in for.
_CREATE, _RESOLVE, _CONNECT = (
    method if is_original(method, "asyncio.base_events") else None
    for method in (_Base.create_connection, _Base._ensure_resolved, _Base._connect_sock)
)


class ConnectionLoop(AsyncioLoop):
    _ensure_resolved: Any
    _connect_sock: Any
    _create_connection_transport: Any

    async def _create_connection(self, /, *args: Any, **options: Any) -> Any:
        # The arguments stay as they were given, for a patch that looks for them there.
        address = args[1:]
        is_by_name = len(args) == 1 and options.keys() == {"host", "port"}
        if is_by_name:
            address = options["host"], options["port"]
        is_plain = (
            (is_by_name or not options)
            and is_ipv4_address(address)
            and _Base.create_connection is _CREATE
            and getattr(self._ensure_resolved, "__func__", False) is _RESOLVE
            and getattr(self._connect_sock, "__func__", False) is _CONNECT
            and not self.get_debug()
        )
        if not is_plain:
            return await super().create_connection(*args, **options)
        sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            sock.setblocking(False)
            await self.sock_connect(sock, address)
        except BaseException:
            sock.close()
            raise
        return await self._create_connection_transport(sock, args[0], None, None)

    if not TYPE_CHECKING:  # it keeps asyncio's signature, whose keywords differ by version
        create_connection = wraps(_Base.create_connection)(_create_connection)
