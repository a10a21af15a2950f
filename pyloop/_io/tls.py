"""Puts the core's shortcut under asyncio's SSLProtocol, which keeps the handshake and shutdown."""

import sys
from contextvars import Context
from typing import Any

from pyloop import _core

sslproto: Any = sys.modules["asyncio.sslproto"]


class _Resume:
    """resume_reading(), whose first read must not run in the caller's context."""

    __slots__ = ("_context", "_protocol")

    def __init__(self, protocol: Any, context: Context) -> None:
        self._protocol = protocol
        self._context = context

    def __call__(self) -> None:
        self._context.copy().run(self._protocol._resume_reading)


def keep_context(protocol: Any, context: Context) -> None:
    """Make an SSLProtocol's reads run in `context`, whoever resumes them."""
    if protocol._app_transport is not None:
        protocol._app_transport.resume_reading = _Resume(protocol, context)


def speed_up(transport: _core.SocketTransport, protocol: Any) -> _core.TlsShortcut | None:
    """Return the shortcut, unless the context made an SSLObject of its own class."""
    keep_context(protocol, transport._context)
    if type(protocol._sslobj) is not sslproto.ssl.SSLObject or protocol._app_transport is None:
        return None
    shortcut = _core.TlsShortcut(
        transport,
        protocol,
        protocol._sslobj._sslobj,
        protocol._incoming,
        protocol._outgoing,
        protocol._write_backlog,
        sslproto.SSLProtocolState.WRAPPED,
        sslproto.SSLAgainErrors,
    )
    protocol._app_transport.write = shortcut.write
    # The core reads into the loop's buffer, so this connection's own 256 KiB can go.
    protocol._ssl_buffer = bytearray()
    protocol._ssl_buffer_view = memoryview(protocol._ssl_buffer)
    return shortcut
