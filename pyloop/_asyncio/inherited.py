"""The transports that are asyncio's own classes, with native shortcuts where they pay."""

import contextvars
import os
import socket
import stat
import sys
from collections.abc import Callable
from typing import Any

from pyloop import _core
from pyloop._asyncio.tls import Carrier

selector_events: Any = sys.modules["asyncio.selector_events"]
unix_events: Any = sys.modules["asyncio.unix_events"]


class _KeepsContext:
    """Reads in the context that opened the transport.

    asyncio reads in that of whoever last called resume_reading(), which leaks one request's
    variables into the next.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        self._reading_context = contextvars.copy_context()
        super().__init__(*args, **options)

    def resume_reading(self) -> None:
        self._reading_context.copy().run(super().resume_reading)  # type: ignore[misc]


class CustomSocketTransport(_KeepsContext, Carrier, selector_events._SelectorSocketTransport):  # type: ignore[misc]
    """For subclasses of socket.socket, whose own send() and recv() must be called."""


class DatagramTransport(_KeepsContext, selector_events._SelectorDatagramTransport):  # type: ignore[misc]
    _paused = False  # before Python 3.11.4, only stream transports have it
    _sendto = selector_events._SelectorDatagramTransport.sendto

    def __init__(self, loop: _core.LoopBase, sock: socket.socket, *args: Any) -> None:
        super().__init__(loop, sock, *args)
        self._shortcut: _core.DatagramShortcut | None = None
        # A socket object can be given any family, so its address must agree.
        is_ip = sock.family in (socket.AF_INET, socket.AF_INET6) and isinstance(
            self._extra["sockname"], tuple
        )
        if type(sock) is socket.socket and is_ip:
            is_connected = bool(self._extra["peername"])
            self._shortcut = _core.DatagramShortcut(loop, self, sock, self._address, is_connected)
            self.sendto = self._shortcut.sendto

    def _add_reader(self, fd: int, callback: Callable[[], None]) -> None:
        if self._shortcut is None:
            super()._add_reader(fd, callback)
        elif not (self._closing or self._paused):
            self._shortcut.start_reading(self, contextvars.copy_context())


class ReadPipeTransport(_KeepsContext, unix_events._UnixReadPipeTransport):  # type: ignore[misc]
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._is_fifo = stat.S_ISFIFO(os.fstat(self._fileno).st_mode)

    def _read_ready(self) -> None:
        if self._is_fifo and (data := _core.read_fifo(self._loop, self._fileno, self.max_size)):
            self._protocol.data_received(data)
        else:
            super()._read_ready()
