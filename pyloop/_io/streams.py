"""A StreamReader whose usual cases run in C. Everything else is left to asyncio's own code."""

import asyncio
from typing import TYPE_CHECKING, Any

from pyloop._core import feed_data, take_exactly, take_until, take_up_to

_Base: Any = asyncio.StreamReader
_METHODS = ("read", "readline", "readuntil", "readexactly", "feed_data", "_wait_for_data")
_ORIGINALS = [getattr(_Base, name) for name in _METHODS]
_DATA_RECEIVED = asyncio.StreamReaderProtocol.data_received


class StreamReader(_Base):  # type: ignore[misc]
    """Each call takes what is there; else waits once, if asyncio would simply wait, and retries."""

    if TYPE_CHECKING:
        _waiter: Any

    __slots__ = ()
    feed_data = feed_data

    def _start_waiting(self) -> Any:
        """Return the future for the next data, or None if anything but waiting is called for."""
        if self._buffer or self._eof or self._paused or self._waiter or self._exception is not None:
            return None
        self._waiter = waiter = self._loop.create_future()
        return waiter

    async def read(self, n: int = -1) -> Any:
        if self._buffer:
            return take_up_to(self, n) or await super().read(n)
        if type(n) is not int or n <= 0 or (waiter := self._start_waiting()) is None:
            return await super().read(n)
        try:
            await waiter
        finally:
            self._waiter = None
        return take_up_to(self, n) or self._take_regardless(n)

    def _take_regardless(self, n: int) -> bytes:
        """After its wait, read() returns what there is even if an error has come since."""
        data = bytes(self._buffer[:n])
        del self._buffer[:n]
        self._maybe_resume_transport()
        return data

    async def readexactly(self, n: int) -> Any:
        return take_exactly(self, n) or await super().readexactly(n)

    async def readuntil(self, separator: Any = b"\n") -> Any:
        return take_until(self, separator) or await super().readuntil(separator)

    async def readline(self) -> Any:
        return take_until(self, b"\n") or await super().readline()


def speed_up(protocol: Any) -> object:
    """Switch the protocol's reader, if neither was customised, and return the core's shortcut."""
    reference = protocol._stream_reader_wr
    reader = reference and reference()
    if type(reader) is _Base and [getattr(_Base, name) for name in _METHODS] == _ORIGINALS:
        reader.__class__ = StreamReader
    is_plain = getattr(protocol.data_received, "__func__", None) is _DATA_RECEIVED
    return reference if is_plain else None
