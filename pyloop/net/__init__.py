"""TCP and Unix sockets as event emitters, with each event in the phase where Node emits it."""

from collections.abc import Callable

from pyloop import _core
from pyloop.net._addresses import Address, Place, check_place
from pyloop.net._server import Server
from pyloop.net._socket import Socket

__all__ = ["Address", "Server", "Socket", "connect", "create_server"]


def create_server(
    on_connection: Callable[[Socket], object] | None = None, *, allow_half_open: bool = False
) -> Server:
    """Return a server, ready to listen().

    Unless `allow_half_open` is set, a connection ends its own side when the peer has ended.
    """
    _core.running_loop("create_server")
    server = Server(allow_half_open=allow_half_open)
    if on_connection is not None:
        server.on("connection", on_connection)
    return server


def connect(
    port: Place,
    host: str | None = None,
    *,
    allow_half_open: bool = False,
    callback: Callable[[], object] | None = None,
) -> Socket:
    """Connect to a port on a host, by default localhost, or to a Unix socket's path.

    `callback` hears `connect`. Anything written before then is sent in order.
    """
    _core.running_loop("connect")
    place = check_place(port, host)
    connection = Socket(allow_half_open=allow_half_open)
    if callback is not None:
        connection.once("connect", callback)
    connection._connect(place, "localhost" if host is None else host)
    return connection
