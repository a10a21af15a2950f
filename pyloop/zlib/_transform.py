"""A codec as a stream."""

from collections.abc import Callable, Iterator

from pyloop._pool import Job
from pyloop.stream import Readable, Writable
from pyloop.zlib._codecs import Codec


def _take(pieces: Iterator[bytes], size: int) -> tuple[bytes, bool]:
    """Return about that much output, and whether there may be more."""
    taken = []
    for piece in pieces:
        taken.append(piece)
        size -= len(piece)
        if size <= 0:
            break
    return b"".join(taken), size <= 0


class Transform(Readable, Writable):
    """Converts what is written to it on the thread pool, no faster than the result is read."""

    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self._codec = codec
        self._is_wanted = True
        self._next_step: Callable[[], object] | None = None  # waiting for a reader

    def _write(self, data: bytes) -> None:
        self._convert(self._codec.feed(data), self._written)

    def _final(self) -> None:
        def end() -> None:
            self._finalized()
            self._push(None)

        self._convert(self._codec.finish(), end)

    def _convert(self, pieces: Iterator[bytes], then: Callable[[], None]) -> None:
        def on_done(error: BaseException | None, result: tuple[bytes, bool]) -> None:
            if error is not None:
                self.destroy(error)
                return
            output, has_more = result
            try:
                self._push(output)
            finally:
                if has_more:
                    self._convert(pieces, then)
                else:
                    then()

        self._next_step = lambda: Job.WORK.submit(
            Transform, on_done, _take, pieces, self._read_limit
        )
        self._is_reading = False
        self._fill()

    def _read(self) -> None:
        step, self._next_step = self._next_step, None
        if step is not None:
            step()
