"""The zlib and brotli libraries behind one interface, which yields output in bounded pieces."""

import zlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Protocol

GZIP, ZLIB = 16 + zlib.MAX_WBITS, zlib.MAX_WBITS

# zlib copies the input it has not used at every step, so it gets a little at a time.
_INPUT_STEP = 16 * 1024
_OUTPUT_STEP = 256 * 1024


class TooLargeError(ValueError):
    """Decompressed data would be longer than max_length."""


class Codec(Protocol):
    def feed(self, data: bytes) -> Iterator[bytes]: ...
    def finish(self) -> Iterator[bytes]: ...


def _brotli() -> ModuleType:
    try:
        import brotli
    except ImportError as error:
        raise ImportError("Brotli needs an extra: pip install 'pyloop-asyncio[brotli]'") from error
    module: ModuleType = brotli
    return module


class Compressor:
    def __init__(self, process: Callable[[bytes], bytes], flush: Callable[[], bytes]) -> None:
        self._process, self._flush = process, flush

    @classmethod
    def for_zlib(cls, container: int, level: int) -> "Compressor":
        if level not in range(-1, 10):
            raise ValueError(f"level must be from 0 to 9, or -1 for zlib's default, not {level!r}")
        library = zlib.compressobj(level, wbits=container)
        return cls(library.compress, library.flush)

    @classmethod
    def for_brotli(cls, quality: int) -> "Compressor":
        if quality not in range(12):
            raise ValueError(f"quality must be from 0 to 11, not {quality!r}")
        library = _brotli().Compressor(quality=quality)
        return cls(library.process, library.finish)

    def feed(self, data: bytes) -> Iterator[bytes]:
        yield self._process(data)

    def finish(self) -> Iterator[bytes]:
        yield self._flush()


class _Decompressor:
    def __init__(self, max_length: int | None) -> None:
        if max_length is not None and (not isinstance(max_length, int) or max_length < 0):
            raise ValueError(f"max_length must be a number of bytes or None, not {max_length!r}")
        self._max_length = max_length
        self._length = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        for at in range(0, len(data), _INPUT_STEP):
            for piece in self._expand(data[at : at + _INPUT_STEP]):
                self._length += len(piece)
                if self._max_length is not None and self._length > self._max_length:
                    raise TooLargeError(
                        f"the decompressed data is longer than max_length={self._max_length} "
                        "bytes; raise the limit, or pass None for no limit"
                    )
                yield piece

    def finish(self) -> Iterator[bytes]:
        if not self._is_complete():
            raise EOFError("the compressed data ends before its end-of-stream marker")
        yield b""

    def _expand(self, data: bytes) -> Iterator[bytes]:
        raise NotImplementedError

    def _is_complete(self) -> bool:
        raise NotImplementedError


class ZlibDecompressor(_Decompressor):
    def __init__(self, container: int, max_length: int | None) -> None:
        super().__init__(max_length)
        self._container = container
        self._library = zlib.decompressobj(container)

    def _expand(self, data: bytes) -> Iterator[bytes]:
        has_more = True
        while has_more:
            if self._library.eof:
                if self._container != GZIP:
                    raise zlib.error("there is more data after the end of the compressed stream")
                data = data.lstrip(b"\0")  # gzip may have padding, and further members
                if not data:
                    return
                self._library = zlib.decompressobj(GZIP)
            piece = self._library.decompress(data, _OUTPUT_STEP)
            is_over = self._library.eof
            data = self._library.unused_data if is_over else self._library.unconsumed_tail
            has_more = bool(data) or (len(piece) == _OUTPUT_STEP and not is_over)
            yield piece

    def _is_complete(self) -> bool:
        return self._library.eof


class BrotliDecompressor(_Decompressor):
    def __init__(self, max_length: int | None) -> None:
        super().__init__(max_length)
        self._library = _brotli().Decompressor()

    def _expand(self, data: bytes) -> Iterator[bytes]:
        while True:
            piece = self._library.process(data, output_buffer_limit=_OUTPUT_STEP)
            yield piece
            data = b""
            if self._is_complete() or (not piece and self._library.can_accept_more_data()):
                return

    def _is_complete(self) -> bool:
        return bool(self._library.is_finished())


def convert(codec: Codec, data: bytes) -> bytes:
    return b"".join([*codec.feed(data), *codec.finish()])
