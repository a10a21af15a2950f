"""getaddrinfo(), which needs no thread to repeat an answer that cannot have changed.

The system's resolver only ever runs in the executor. Its answer is kept if it came from the hosts
file, or from a numeric host, and is used again only after a fresh look at all it depends on. No
answer from DNS, and no error, is kept.
"""

import _socket
import asyncio
import os
import re
import socket
import sys
from collections.abc import Callable
from functools import lru_cache
from types import BuiltinFunctionType
from typing import Any

from pyloop import _core
from pyloop._asyncio.jobs import JobLoop
from pyloop._asyncio.patches import is_original

HOSTS, SOURCES, ORDER = b"/etc/hosts", b"/etc/nsswitch.conf", b"/etc/gai.conf"
CACHING_DAEMON = "/var/run/nscd/socket"
MOST_ANSWERS = 256
LONGEST_FILE = 65536
LOOPBACK = {"127.0.0.1", "::1"}
# With any other flag, the answer depends on the machine's interfaces or the locale.
PLAIN_FLAGS = (
    _socket.AI_PASSIVE | _socket.AI_CANONNAME | _socket.AI_NUMERICHOST | _socket.AI_NUMERICSERV
)

Query = tuple[Any, Any, int, int, int, int]
# Each answer, whether it has several addresses, and the circumstances in which it was given.
Answers = dict[Query, tuple[list[Any], bool, object]]


def _read(path: bytes) -> str:
    """A configuration file without its comments, or nothing if it is unreadable or long."""
    try:
        with open(path, encoding="latin-1") as file:
            text = file.read(LONGEST_FILE)
    except OSError:
        return ""
    return re.sub("#.*", "", text) if len(text) < LONGEST_FILE else ""


@lru_cache(maxsize=1)
def _listed_hosts(stamp: bytes) -> set[tuple[str, str]]:
    """The names and addresses for which the hosts file, as it was at `stamp`, has the last word."""
    sources = re.findall(r"^[ \t]*hosts[ \t]*:(.*)", _read(SOURCES), re.MULTILINE)
    is_first = len(sources) == 1 and re.match(r"\s*files(\s*$|\s+\w)", sources[0])
    if not is_first or os.path.exists(CACHING_DAEMON):
        return set()
    lines = [line.split() for line in _read(HOSTS).lower().split("\n")]
    return {(name, words[0]) for words in lines for name in words[1:]}


def _circumstances(is_sorted: bool) -> object:
    """What an answer depends on; for one with several addresses, that includes their order."""
    if not is_sorted:
        return _core.stamp_files(HOSTS, SOURCES)
    stamp = _core.stamp_files(HOSTS, SOURCES, ORDER)
    return stamp and (stamp, _core.loopback_routes())


def _look_up(resolve: Callable[..., list[Any]], query: Query, answers: Answers) -> list[Any]:
    """Ask the system, in a worker thread, and keep the answer if it can be checked later."""
    host = query[0].lower()
    stamp = _core.stamp_files(HOSTS, SOURCES)
    listed = _listed_hosts(stamp) if stamp else set()
    is_sorted = all((host, address) in listed for address in LOOPBACK) and not query[2]
    before = _circumstances(True) if is_sorted else stamp
    found = resolve(*query)
    addresses = {str(entry[4][0]) for entry in found}
    if (
        before is not None
        and (addresses == LOOPBACK if is_sorted else len(addresses) == 1)
        and all(address == host or (host, address) in listed for address in addresses)
        and stamp == _core.stamp_files(HOSTS, SOURCES)
    ):
        if len(answers) >= MOST_ANSWERS:
            answers.clear()
        answers[query] = (found.copy(), is_sorted, before)
    return found


def _is_plain(host: object, port: object, family: int, kind: int, proto: int, flags: int) -> bool:
    """Whether equal queries are the same query, and name no service or interface."""
    return (
        type(host) is str
        and host.isascii()
        and "%" not in host
        and (type(port) is int or port is None or (type(port) is str and port.isdecimal()))
        and isinstance(family, int)
        and isinstance(kind, int)
        and isinstance(proto, int)
        and isinstance(flags, int)
        and not int(flags) & ~PLAIN_FLAGS
    )


class ResolverLoop(JobLoop):
    """The loop's name lookups."""

    def __init__(self) -> None:
        super().__init__()
        self._answers: Answers = {}

    async def getaddrinfo(
        self,
        host: bytes | str | None,
        port: bytes | str | int | None,
        *,
        family: int = 0,
        type: int = 0,
        proto: int = 0,
        flags: int = 0,
    ) -> list[Any]:
        query = (host, port, family, type, proto, flags)
        if not (_is_plain(*query) and self._resolves_as_stock()):
            return await super().getaddrinfo(
                host, port, family=family, type=type, proto=proto, flags=flags
            )
        if (known := self._answers.get(query)) is not None:
            found, is_sorted, circumstances = known
            if circumstances == _circumstances(is_sorted):
                sys.audit("socket.getaddrinfo", host, port, family, type, proto)
                await asyncio.sleep(0)
                return found.copy()
        return await self.run_in_executor(None, _look_up, socket.getaddrinfo, query, self._answers)

    def _resolves_as_stock(self) -> bool:
        """Whether nobody has replaced anything that a lookup passes through."""
        return (
            self._native_jobs() is not None
            and not self._default_executor._shutdown
            and getattr(self.run_in_executor, "__func__", None) is _RUN_IN_EXECUTOR
            and is_original(socket.getaddrinfo, "socket")
            and type(_socket.getaddrinfo) is BuiltinFunctionType
        )


_RUN_IN_EXECUTOR = JobLoop.run_in_executor
