"""Chooses each connection's transport, and does the native one's logging and reporting."""

import asyncio
import contextvars
import functools
import socket
from asyncio.log import logger
from asyncio.trsock import TransportSocket
from typing import TYPE_CHECKING, Any

from pyloop import _core
from pyloop._asyncio import inherited, streams, tls
from pyloop._asyncio.bridge import AsyncioLoop

if TYPE_CHECKING:
    from _typeshed import FileDescriptorLike

_NATIVE_ACCEPT = (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX)


class _FlushingSocket(TransportSocket):
    """What get_extra_info("socket") gives: held writes leave before anything can overtake them."""

    __slots__ = ("_lent", "_loop")
    _sock: socket.socket

    def __init__(self, sock: socket.socket, loop: _core.LoopBase) -> None:
        super().__init__(sock)
        self._loop = loop

    def _lend(self) -> None:
        """End holding for good, since the program can now use the descriptor unseen."""
        self._lent = self._sock  # the core holds nothing for a socket with a further reference
        _core.flush_writes(self._loop)

    def fileno(self) -> int:
        self._lend()
        return super().fileno()

    def dup(self) -> socket.socket:
        self._lend()
        return super().dup()

    def shutdown(self, how: int) -> None:
        _core.flush_writes(self._loop)
        super().shutdown(how)

    def setsockopt(self, *args: Any, **options: Any) -> None:
        _core.flush_writes(self._loop)
        super().setsockopt(*args, **options)


def open_transport(loop: "TransportLoop", sock: Any, protocol: asyncio.BaseProtocol) -> Any:
    """Give a connected socket a transport now, where asyncio's public calls would need a task."""
    return loop._make_socket_transport(sock, protocol)


def drop_transport(transport: _core.SocketTransport) -> None:
    """Abort a transport and close its socket now, where abort() alone leaves that for later."""
    transport.abort()
    transport._call_connection_lost(None)


class TransportLoop(AsyncioLoop):
    if TYPE_CHECKING:
        _transports: Any
        _accept_connection: Any

    def _open_transports(self) -> list[asyncio.BaseTransport]:
        """Return the socket transports that have not finished closing."""
        native = [
            transport for reference in self._native_transports() if (transport := reference())
        ]
        others = [each for each in self._transports.values() if each not in native and each._sock]
        return native + others

    def _ensure_fd_no_transport(self, fd: "FileDescriptorLike") -> None:
        super()._ensure_fd_no_transport(fd)  # type: ignore[misc]
        number = fd if isinstance(fd, int) else int(fd.fileno())
        reference = self._watch_of(number)[2] if number >= 0 else None
        transport = reference and reference()
        # During sendfile(), which has an empty waiter, the descriptor is on loan.
        if transport and not transport.is_closing() and transport._empty_waiter is None:
            raise RuntimeError(f"File descriptor {fd!r} is used by transport {transport!r}")

    def _make_socket_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        waiter: asyncio.Future[None] | None = None,
        *,
        extra: dict[str, Any] | None = None,
        server: object = None,
        **options: Any,
    ) -> Any:
        if type(sock) is not socket.socket:
            self._ensure_fd_no_transport(sock)
            return inherited.CustomSocketTransport(
                self, sock, protocol, waiter, extra, server, **options
            )
        fd = sock.fileno()
        if fd < 0 or any(self._watch_of(fd)):
            self._ensure_fd_no_transport(sock)
        context = options.get("context")
        return _core.open_stream(self, sock, protocol, waiter, extra, server, context)

    def _make_ssl_transport(
        self,
        rawsock: socket.socket,
        protocol: asyncio.BaseProtocol,
        sslcontext: object,
        waiter: asyncio.Future[None] | None = None,
        *,
        extra: dict[str, Any] | None = None,
        server: object = None,
        context: contextvars.Context | None = None,
        **settings: Any,
    ) -> Any:
        secure = tls.sslproto.SSLProtocol(self, protocol, sslcontext, waiter, **settings)
        options: dict[str, Any] = {} if context is None else {"context": context}
        self._make_socket_transport(rawsock, secure, extra=extra, server=server, **options)
        return secure._app_transport

    def _make_datagram_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        address: object = None,
        waiter: asyncio.Future[None] | None = None,
        extra: dict[str, Any] | None = None,
    ) -> Any:
        self._ensure_fd_no_transport(sock)
        return inherited.DatagramTransport(self, sock, protocol, address, waiter, extra)

    def _make_read_pipe_transport(
        self,
        pipe: object,
        protocol: asyncio.BaseProtocol,
        waiter: asyncio.Future[None] | None = None,
        extra: dict[str, Any] | None = None,
    ) -> Any:
        return inherited.ReadPipeTransport(self, pipe, protocol, waiter, extra)

    def _start_serving(
        self,
        protocol_factory: Any,
        sock: socket.socket,
        sslcontext: object = None,
        server: object = None,
        backlog: int = 100,
        *args: Any,
        **options: Any,
    ) -> None:
        common = (protocol_factory, sock, sslcontext, server, backlog, *args)
        # A TLS handshake dwarfs the accept, and needs asyncio's task to cancel it at shutdown.
        if sslcontext or type(sock) is not socket.socket or sock.family not in _NATIVE_ACCEPT:
            super()._start_serving(*common, **options)  # type: ignore[misc]
        elif sock.fileno() >= 0:  # it may have been closed while accepting was suspended
            fallback = functools.partial(self._accept_connection, *common, **options)
            batch = min(max(backlog, 0), 1 << 16) + 1
            settings = (protocol_factory, server, batch, sock.proto, fallback)
            context = options.get("context")
            _core.start_accepting(self, sock, settings, context and context.copy())

    async def _sendfile_native(self, transp: Any, *args: Any) -> Any:
        if type(transp) is _core.SocketTransport:  # asyncio takes it out of here for the duration
            self._transports[transp._sock_fd] = transp  # type: ignore[attr-defined]
        return await super()._sendfile_native(transp, *args)  # type: ignore[misc]

    # Called by the core.

    def _speed_up(self, transport: _core.SocketTransport, protocol: object) -> object:
        if isinstance(protocol, asyncio.StreamReaderProtocol):
            return streams.speed_up(protocol)
        return tls.speed_up(transport, protocol)

    def _wrap_socket(self, sock: socket.socket) -> TransportSocket:
        return _FlushingSocket(sock, self)

    def _log_transport(self, transport: object, message: str, how: bool | BaseException) -> None:
        """Log a warning if `how` is true, else a debug line, with the error if it is one."""
        if isinstance(how, BaseException):
            logger.debug("%r: %s", transport, message, exc_info=how)
        elif how:
            logger.warning(message)
        else:
            logger.debug(message, transport)

    def _report_transport_error(
        self, transport: _core.SocketTransport, message: str, error: BaseException
    ) -> None:
        protocol = transport.get_protocol()
        self.call_exception_handler(
            {"message": message, "exception": error, "transport": transport, "protocol": protocol}
        )
