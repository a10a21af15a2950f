"""A StreamReader whose usual cases run in C. Everything else is left to asyncio's own code."""

import asyncio
from typing import Any

from pyloop._asyncio.patches import is_original
from pyloop._core import feed_data, start_waiting, take_exactly, take_until, take_up_to

_Base: Any = asyncio.StreamReader


# The wait stands in each method because a shared coroutine would cost a frame a message.
class StreamReader(_Base):  # type: ignore[misc]
    """Each call takes what is there; else waits once, if asyncio would simply wait, and retries."""

    __slots__ = ()
    _waiter: Any
    feed_data = feed_data

    async def read(self, n: int = -1) -> Any:
        if data := take_up_to(self, n, False):
            return data
        if data is None or (waiter := start_waiting(self)) is None:
            return await super().read(n)
        try:
            await waiter
        finally:
            self._waiter = None
        # Once woken, read() does not wait again, even if another reader took the data.
        return take_up_to(self, n, True) or (await super().read(n) if self._buffer else b"")

    async def readexactly(self, n: int) -> Any:
        data = take_exactly(self, n, False)
        if data is not None and not data and (waiter := start_waiting(self)) is not None:
            try:
                await waiter
            finally:
                self._waiter = None
            data = take_exactly(self, n, True)
        return data or await super().readexactly(n)

    async def readuntil(self, separator: Any = b"\n") -> Any:
        data = take_until(self, separator, False)
        if data is not None and not data and (waiter := start_waiting(self)) is not None:
            try:
                await waiter
            finally:
                self._waiter = None
            data = take_until(self, separator, True)
        return data or await super().readuntil(separator)

    async def readline(self) -> Any:
        data = take_until(self, b"\n", False)
        if data is not None and not data and (waiter := start_waiting(self)) is not None:
            try:
                await waiter
            finally:
                self._waiter = None
            data = take_until(self, b"\n", True)
        return data or await super().readline()


# The core notices patches made after it was imported, and this notices earlier ones.
_WAS_UNPATCHED = is_original(asyncio.StreamReaderProtocol.data_received, "asyncio.streams") and all(
    is_original(getattr(_Base, name), "asyncio.streams")
    for name in ("read", "readline", "readuntil", "readexactly", "feed_data")
)


def speed_up(protocol: Any) -> object:
    """Switch the protocol's reader, unless it is customised, and return the core's shortcut."""
    reference = protocol._stream_reader_wr if _WAS_UNPATCHED else None
    if reference and type(reader := reference()) is _Base:
        reader.__class__ = StreamReader
    return reference
