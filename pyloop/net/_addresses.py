"""Ports, paths and addresses, between the user's forms and the system's."""

import os
import socket
from typing import Any, NamedTuple, TypeAlias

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
