"""Puts the core's shortcut under asyncio's SSLProtocol, which keeps the handshake and shutdown."""

import sys
from contextvars import Context
from typing import Any

from pyloop import _core

sslproto: Any = sys.modules["asyncio.sslproto"]


class _SSLProtocolTransport(sslproto._SSLProtocolTransport):  # type: ignore[misc]
    __slots__ = ()
    write = _core.tls_write

    def resume_reading(self) -> None:
        """Resume, with the first read in the connection's context and not the caller's."""
        if self._ssl_protocol._app_reading_paused:
            self._reading_context.copy().run(super().resume_reading)


def adopt(protocol: Any, context: Context) -> None:
    """Give an SSLProtocol's transport the native write() and its own context for reading."""
    transport = protocol._app_transport
    if type(transport) is sslproto._SSLProtocolTransport:
        transport._reading_context = context
        transport.__class__ = _SSLProtocolTransport


def speed_up(transport: _core.SocketTransport, protocol: Any) -> _core.TlsShortcut | None:
    """Return the shortcut, unless the context made an SSLObject of its own class."""
    adopt(protocol, transport._context)
    if type(protocol._sslobj) is not sslproto.ssl.SSLObject:
        return None
    # The core reads into the loop's buffer, so this connection's own 256 KiB can go.
    protocol._ssl_buffer = bytearray()
    protocol._ssl_buffer_view = memoryview(protocol._ssl_buffer)
    return _core.TlsShortcut(
        transport,
        protocol,
        protocol._sslobj._sslobj,
        protocol._incoming,
        protocol._outgoing,
        protocol._write_backlog,
        sslproto.SSLProtocolState.WRAPPED,
        sslproto.SSLAgainErrors,
    )
