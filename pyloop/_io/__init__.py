"""Joins asyncio's transports, streams and socket calls to their native paths."""

from pyloop._io.sockets import SocketLoop
from pyloop._io.transports import TransportLoop


class IoLoop(TransportLoop, SocketLoop):
    """The loop with all its native I/O."""
