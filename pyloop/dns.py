"""Host names, resolved by the system on the thread pool."""

import socket
from ipaddress import ip_address
from typing import Any, Literal, NamedTuple, overload

from pyloop import _core
from pyloop._pool import Callback, Job, Outcome

__all__ = ["Address", "lookup"]

_FAMILIES = {0: socket.AF_UNSPEC, 4: socket.AF_INET, 6: socket.AF_INET6}


class Address(NamedTuple):
    """An IP address, and its version: 4 or 6."""

    address: str
    family: int


def _resolve(host: str, family: int, every: bool) -> Address | list[Address]:
    found: dict[Address, None] = {}
    for kind, *_, place in socket.getaddrinfo(host, None, family, socket.SOCK_STREAM):
        scope = f"%{place[3]}" if len(place) == 4 and place[3] else ""
        found[Address(f"{place[0]}{scope}", 4 if kind == socket.AF_INET else 6)] = None
    addresses = list(found)
    return addresses if every else addresses[0]


@overload
def lookup(
    host: str, *, family: int = 0, all: Literal[False] = False, callback: Callback = None
) -> Outcome[Address]: ...
@overload
def lookup(
    host: str, *, family: int = 0, all: Literal[True], callback: Callback = None
) -> Outcome[list[Address]]: ...
def lookup(host: str, *, family: int = 0, all: bool = False, callback: Callback = None) -> Any:
    """Find a host's first address, or with `all` a list of them; `family` may be 4 or 6.

    Calls `callback(error, result)` in the poll phase or, without one, returns a Promise. As in
    Node, an IP address is answered in a tick, without the pool.
    """
    _core.running_loop("lookup")
    if not isinstance(host, str):
        raise TypeError(f"host must be str, not {type(host).__name__}")
    if not host or "\0" in host:
        raise ValueError(f"{host!r} is not a host name")
    if family not in _FAMILIES:
        raise ValueError(f"family must be 0, 4 or 6, not {family!r}")
    try:
        address = Address(host, ip_address(host).version)
    except ValueError:
        return Job.LOOKUP.submit(lookup, callback, _resolve, host, _FAMILIES[family], all)
    result = [address] if all else address
    if callback is None:
        return _core.Promise.resolve(result)
    _core.next_tick(callback, None, result)
    return None
