"""Which of a loop's descriptors lead back to the same loop. The calls here are Linux's."""

import fcntl
import os
import socket
import stat
import struct
import termios
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

_WILDCARDS = ("0.0.0.0", "::")
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_UDIAG_SHOW_PEER, _UNIX_DIAG_PEER, _ANY = 4, 2, 0xFFFFFFFF

Address = tuple[str, int]


@contextmanager
def _borrow(fd: int) -> Iterator[socket.SocketType]:
    # With this flag, a default timeout does not make the constructor change the blocking mode.
    sock = socket.SocketType(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, 0, fd)
    try:
        yield sock
    finally:
        sock.detach()


def _unix_peer(inode: int) -> int | None:
    """Ask the kernel for the inode at the other end, since a socket pair has no addresses."""
    query = struct.pack("=BxxxIIIII", socket.AF_UNIX, _ANY, inode, _UDIAG_SHOW_PEER, _ANY, _ANY)
    header = struct.pack("=IHH8x", 16 + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + query)
        kind, attribute, peer = struct.unpack_from("=4xH28xHI", kernel.recv(256).ljust(40, b"\0"))
    return peer if (kind, attribute) == (_SOCK_DIAG_BY_FAMILY, _UNIX_DIAG_PEER) else None


def _address(name: Any) -> Address:
    return name[0].removeprefix("::ffff:"), name[1]


def _is_loopback(host: str) -> bool:
    return host == "::1" or host.startswith("127.")


def _unacknowledged(fd: int) -> bool:
    return any(fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4)))


@dataclass
class Endpoint:
    fd: int
    inode: int
    is_pipe: bool
    is_socket: bool
    is_stream: bool = False
    is_listening: bool = False
    local: Address | None = None
    remote: Address | None = None
    remote_inode: int | None = None

    @classmethod
    def of(cls, fd: int) -> Self | None:
        """Describe a descriptor as far as the kernel will, or return None for a closed one."""
        endpoint = None
        with suppress(OSError):
            status = os.fstat(fd)
            mode = status.st_mode
            endpoint = cls(fd, status.st_ino, stat.S_ISFIFO(mode), stat.S_ISSOCK(mode))
            if endpoint.is_socket:
                with _borrow(fd) as sock:
                    endpoint._describe(sock)
        return endpoint

    def _describe(self, sock: socket.SocketType) -> None:
        family = sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN)
        self.is_stream = sock.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE) == socket.SOCK_STREAM
        self.is_listening = bool(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
        if family == socket.AF_UNIX:
            self.remote_inode = _unix_peer(self.inode)
        elif family in (socket.AF_INET, socket.AF_INET6):
            self.local = _address(sock.getsockname())
            self.remote = _address(sock.getpeername())


class Peers:
    """The descriptors of one loop. Whatever cannot be shown to be inside it is outside."""

    def __init__(self, endpoints: Iterable[Endpoint]) -> None:
        endpoints = list(endpoints)
        self._pipes = Counter(each.inode for each in endpoints if each.is_pipe)
        self._sockets = {each.inode for each in endpoints if each.is_socket}
        self._routes = {(each.is_stream, each.local, each.remote): each for each in endpoints}

    def is_inside(self, end: Endpoint) -> bool:
        if end.is_pipe:
            return self._pipes[end.inode] > 1
        if end.is_listening or end.remote_inode in self._sockets:
            return True
        if end.local is None:
            return False
        if end.remote is None:  # a datagram server, unless it is still connecting
            return not end.is_stream and _is_loopback(end.local[0])
        host, port = end.remote
        hosts = [host, *_WILDCARDS] if _is_loopback(host) or host == end.local[0] else [host]
        return (end.is_stream, end.remote, end.local) in self._routes or any(
            (end.is_stream, (each, port), None) in self._routes for each in hosts
        )

    def is_owed(self, end: Endpoint) -> bool:
        """Whether a TCP peer in the loop has sent something that has not arrived.

        Loopback usually delivers within send(), but not under load or Nagle's algorithm.
        """
        sender = self._routes.get((True, end.remote, end.local)) if end.remote else None
        with suppress(OSError):
            if sender is not None and end.is_stream and _unacknowledged(sender.fd):
                with _borrow(end.fd) as sock:
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                return _unacknowledged(sender.fd)
        return False
