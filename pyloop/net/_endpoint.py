"""What servers and sockets share: owning a descriptor, and keeping a script alive."""

import socket
from typing import Self

from pyloop.net._addresses import Address, describe
from pyloop.stream import Emitter


class Endpoint(Emitter):
    def __init__(self) -> None:
        super().__init__()
        self._socket: socket.socket | None = None
        self._has_ref = True

    def ref(self) -> Self:
        """Keep run_script() going, as it does at first."""
        self._has_ref = True
        self._update_hold()
        return self

    def unref(self) -> Self:
        """Work only while something else keeps run_script() going."""
        self._has_ref = False
        self._update_hold()
        return self

    def has_ref(self) -> bool:
        """Whether it is referenced."""
        return self._has_ref

    def address(self) -> Address | str | bytes | None:
        """The local address or path, or None before it has one and after it is closed."""
        return None if self._socket is None else describe(self._socket.getsockname())

    def _resource(self) -> str | None:
        """Its name in active_resources(), if it keeps a script alive now."""
        raise NotImplementedError

    def _update_hold(self) -> None:
        resource = None if self._socket is None else self._resource()
        if resource is None:
            self._loop._holds.pop(self, None)
        elif self._socket is not None and self._socket.family == socket.AF_UNIX:
            self._loop._holds[self] = "PipeWrap"
        else:
            self._loop._holds[self] = resource

    def _own(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self._socket = sock
        self._loop._on_close[self] = self._close_socket

    def _close_socket(self) -> None:
        sock, self._socket = self._socket, None
        self._loop._on_close.pop(self, None)
        self._update_hold()
        if sock is not None:
            sock.close()
