"""asyncio's loop on the native core. This package is where the two meet through private names."""

from pyloop._asyncio.connections import ConnectionLoop
from pyloop._asyncio.processes import SubprocessLoop
from pyloop._asyncio.resolver import ResolverLoop
from pyloop._asyncio.sockets import SocketLoop
from pyloop._asyncio.transports import TransportLoop


class NativeLoop(TransportLoop, ConnectionLoop, SocketLoop, ResolverLoop, SubprocessLoop):
    """The loop with all its native paths."""
