"""What servers and sockets share: addresses, and keeping a script alive."""

import os
import socket
from typing import Any, NamedTuple, Self, TypeAlias

from pyloop.stream import Emitter

# A TCP port, or the path of a Unix socket.
Place: TypeAlias = int | str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Address(NamedTuple):
    """One end of a TCP connection. The family is 4 or 6."""

    address: str
    port: int
    family: int


def check_place(place: Place, host: str | None) -> int | str | bytes:
    if isinstance(place, int):
        if not 0 <= place <= 65535:
            raise ValueError(f"port must be from 0 to 65535, not {place}")
        return place
    if not isinstance(place, str | bytes | os.PathLike):
        raise TypeError(f"expected a port or a path, not {type(place).__name__}")
    if isinstance(place, str) and place.isdecimal():
        raise TypeError(f"give the port as an int, or the path as './{place}', not {place!r}")
    if host is not None:
        raise TypeError(f"a Unix socket has no host, but {host!r} was given with {place!r}")
    path = os.fsencode(place)
    if not path or (b"\0" in path and not path.startswith(b"\0")):  # that one is an abstract name
        raise ValueError(f"{place!r} is not the path of a socket")
    return os.fspath(place)


def tcp_target(address: str, port: int) -> tuple[int, Any]:
    """Return the family, and what bind() or connect() takes, for an IP address."""
    family, *_, target = socket.getaddrinfo(address, port, flags=socket.AI_NUMERICHOST)[0]
    return family, target


def describe(name: Any) -> Address | str | bytes:
    """Convert what getsockname() returns."""
    if isinstance(name, str | bytes):
        return name
    return Address(name[0], name[1], 4 if len(name) == 2 else 6)


def failure(error: OSError, action: str, target: Any) -> OSError:
    """Say which address the error is about."""
    if error.errno is None:
        return error
    where = f"{target[0]} port {target[1]}" if isinstance(target, tuple) else repr(target)
    return OSError(error.errno, f"{os.strerror(error.errno)}: cannot {action} {where}")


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
