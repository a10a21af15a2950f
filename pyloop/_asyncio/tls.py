"""Puts the core's shortcut under asyncio's SSLProtocol, which keeps the handshake and shutdown."""

import sys
from collections.abc import Iterable
from contextvars import Context, copy_context
from typing import Any

from pyloop import _core
from pyloop._asyncio.patches import is_original

sslproto: Any = sys.modules["asyncio.sslproto"]

# The methods of SSLProtocol that the shortcut stands in for.
_SKIPPED = (
    "get_buffer",
    "buffer_updated",
    "_do_read",
    "_do_read__copied",
    "_write_appdata",
    "_do_write",
    "_process_outgoing",
)
_JOINABLE = {bytes, bytearray, memoryview}
_Protocol: Any = sslproto.SSLProtocol
_Transport: Any = sslproto._SSLProtocolTransport


class SSLProtocol(_Protocol):  # type: ignore[misc]
    __slots__ = ()
    _may_read_ahead = False  # the engine may hold records that neither `pending` counts

    def _do_read__buffered(self) -> None:
        """Decrypt into a BufferedProtocol's buffer.

        asyncio slices the buffer for each further record. A slice of a bytearray is a copy, so the
        protocol never gets those records.
        """
        incoming, engine = self._incoming, self._sslobj
        buffer = self._app_protocol_get_buffer(incoming.pending)
        room, filled, is_at_end = len(buffer), 0, False
        try:
            filled = count = engine.read(room, buffer)
            while count and filled < room:
                if not (self._may_read_ahead or incoming.pending or engine.pending()):
                    break
                count = engine.read(room - filled, memoryview(buffer).cast("B")[filled:])
                filled += count
            is_at_end = not count
        except sslproto.SSLAgainErrors:
            pass
        if filled:
            if filled >= room:
                self._loop.call_soon(self._do_read)
            self._app_protocol_buffer_updated(filled)
        if is_at_end:
            self._call_eof_received()
            self._start_shutdown()


class Carrier:
    """For a transport written in Python, so that TLS which starts on it is adopted too."""

    __slots__ = ()

    def set_protocol(self, protocol: object) -> None:
        if isinstance(protocol, _Protocol):
            adopt(protocol, copy_context())
        super().set_protocol(protocol)  # type: ignore[misc]


class _SSLProtocolTransport(Carrier, _Transport):  # type: ignore[misc]
    __slots__ = ()
    write = _core.tls_write

    def _write_slowly(self, data: Any) -> None:
        protocol = self._ssl_protocol
        super().write(data)
        _copy_waiting(protocol, 1)

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        """Write each piece, whose buffer the caller is then free to reuse."""
        protocol, pieces = self._ssl_protocol, list(list_of_data)
        if (joined := _join(pieces)) is not None:
            _core.tls_write(self, joined)
        else:
            super().writelines(pieces)
            _copy_waiting(protocol, len(pieces))

    def resume_reading(self) -> None:
        """Resume, with the first read in the connection's context and not the caller's."""
        if self._ssl_protocol._app_reading_paused:
            self._reading_context.copy().run(super().resume_reading)


def _join(pieces: list[Any]) -> bytes | None:
    """Return the pieces as one, if a write() of that does what asyncio's writelines() would."""
    if not (
        _JOINABLE.issuperset(map(type, pieces))
        and is_original(_Transport.writelines, sslproto.__name__)
        and is_original(_Transport.write, sslproto.__name__)
    ):
        return None
    try:
        return b"".join(pieces)
    except TypeError:  # a view that has gaps or was released
        return None


def _copy_waiting(protocol: Any, count: int) -> None:
    """Copy the latest writes if they wait for a handshake: asyncio keeps the caller's buffers."""
    if protocol is not None and (backlog := protocol._write_backlog):
        for index in range(-min(count, len(backlog)), 0):
            if isinstance(piece := backlog[index], bytearray | memoryview):
                backlog[index] = copy = bytes(piece)
                protocol._write_buffer_size += len(copy) - len(piece)


def _has_stock_engine(protocol: Any) -> bool:
    engine = type(protocol._sslobj)
    return (
        engine is sslproto.ssl.SSLObject
        and is_original(engine.read, "ssl")
        and is_original(engine.write, "ssl")
    )


def _is_customised(protocol: Any) -> bool:
    return not (
        type(protocol) is SSLProtocol
        and _has_stock_engine(protocol)
        and all(is_original(getattr(type(protocol), name), sslproto.__name__) for name in _SKIPPED)
    )


def adopt(protocol: Any, context: Context) -> None:
    """Switch an SSLProtocol and its transport to our classes, and have it read in this context."""
    if type(protocol) is _Protocol and is_original(_Protocol._do_read__buffered, sslproto.__name__):
        protocol.__class__ = SSLProtocol
        if not _has_stock_engine(protocol):
            protocol._may_read_ahead = True
    transport: Any = getattr(protocol, "_app_transport", None)  # a subclass may not have it yet
    if type(transport) is _Transport:
        transport._reading_context = context
        transport.__class__ = _SSLProtocolTransport


def speed_up(transport: _core.SocketTransport, protocol: Any) -> _core.TlsShortcut | None:
    """Return the shortcut, unless it would skip a patch or an SSLObject of another class."""
    adopt(protocol, transport._context)
    if _is_customised(protocol):
        return None
    transport.max_size = protocol.max_size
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
