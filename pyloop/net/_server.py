"""A listening socket as an event emitter."""

import errno
import operator
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pyloop import _core, dns
from pyloop.net._addresses import Place, check_place, failure, tcp_target
from pyloop.net._endpoint import Endpoint
from pyloop.net._socket import Socket
from pyloop.stream._emitter import check_listener

_SHORTAGES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}
_RETRY_MS = 100


class Server(Endpoint):
    """What create_server() returns. Emits `listening`, `connection`, `error` and `close`."""

    def __init__(self, *, allow_half_open: bool = False) -> None:
        super().__init__()
        self.allow_half_open = allow_half_open
        self.connections = 0
        self._request: object = None  # stands for the listen() in force
        self._made_file: tuple[str | bytes, os.stat_result] | None = None
        self._retry_timer: _core.Timeout | None = None

    @property
    def listening(self) -> bool:
        """Whether it is accepting connections."""
        return self._socket is not None

    def listen(
        self,
        port: Place = 0,
        host: str | None = None,
        *,
        backlog: int = 511,
        callback: Callable[[], object] | None = None,
    ) -> Self:
        """Listen on a port, where 0 picks a free one, or on a Unix socket's path.

        With no host it listens on every interface. `callback` hears `listening`, after which
        address() is known.
        """
        _core.running_loop("listen")
        check_listener(callback)
        place = check_place(port, host)
        if not 0 <= operator.index(backlog) < 2**31:
            raise ValueError(f"backlog must be from 0 to {2**31 - 1}, not {backlog}")
        if self._request is not None:
            raise RuntimeError("the server is already listening; close() it first")
        request = object()

        def on_found(error: BaseException | None, found: dns.Address) -> None:
            if self._request is not request:
                return
            if error is None:
                try:
                    target = tcp_target(found.address, int(place))
                except (OSError, UnicodeError) as refusal:
                    error = refusal
                else:
                    self._bind(*target, backlog)
                    return
            self._request = None
            self.emit("error", error)

        if host is not None:
            dns.lookup(host, callback=on_found)
        self._request, self.closed = request, False
        if not isinstance(place, int):
            self._bind(socket.AF_UNIX, place, backlog)
        elif host is None:
            family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
            self._bind(family, ("", place), backlog)
        if callback is not None:
            self.once("listening", callback)
        return self

    def close(self, callback: Callable[[], object] | None = None) -> Self:
        """Stop accepting. `close`, which `callback` hears, follows the last connection's end."""
        _core.running_loop("close")
        if callback is not None:
            self.once("close", callback)
        self._request = None
        self._close_socket()
        self._close_if_drained()
        return self

    def _bind(self, family: int, target: Any, backlog: int) -> None:
        try:
            sock = socket.socket(family)
            self._own(sock)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            if family == socket.AF_INET6:
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
            sock.bind(target)
            if family == socket.AF_UNIX and not os.fsencode(target).startswith(b"\0"):
                self._made_file = os.path.abspath(target), os.stat(target)
            sock.listen(backlog)
        except OSError as error:
            self._request = None
            self._close_socket()
            _core.next_tick(self.emit, "error", failure(error, "listen on", target))
        else:
            self._watch(sock)
            self._update_hold()
            _core.next_tick(self._announce_listening, sock)

    def _announce_listening(self, sock: socket.socket) -> None:
        if self._socket is sock:
            self.emit("listening")

    def _watch(self, sock: socket.socket) -> None:
        self._loop.add_reader(sock, self._accept, sock)
        self._loop._reference_reader(sock, False)  # _update_hold() decides

    def _accept(self, sock: socket.socket) -> None:
        """Take one connection in each iteration, as libuv does."""
        try:
            accepted, peer = sock.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError as error:
            self._loop.remove_reader(sock)  # it stays readable, and the loop would spin
            self._retry_timer = _core.set_timeout(self._watch, _RETRY_MS, sock).unref()
            if error.errno not in _SHORTAGES or self.listeners("error"):
                self.emit("error", error)
            return
        connection = Socket(allow_half_open=self.allow_half_open)
        connection._own(accepted)
        connection._start(peer)
        connection._on_release = self._on_connection_released
        self.connections += 1
        self.emit("connection", connection)

    def _on_connection_released(self) -> None:
        self.connections -= 1
        self._close_if_drained()

    def _close_if_drained(self) -> None:
        if self._request is None and self.connections == 0:
            _core.next_tick(self._announce_close)

    def _announce_close(self) -> None:
        self.closed = self._request is None
        self.emit("close")

    def _resource(self) -> str | None:
        return "TCPServerWrap" if self._has_ref else None

    def _close_socket(self) -> None:
        _core.clear_timeout(self._retry_timer)
        if self._socket is not None:
            self._loop.remove_reader(self._socket)
        if self._made_file is not None:
            (path, made), self._made_file = self._made_file, None
            with suppress(OSError):
                if os.path.samestat(os.stat(path), made):  # not a successor's
                    os.unlink(path)
        super()._close_socket()
