"""Compression on the thread pool, of whole buffers and of streams.

A function for whole buffers calls `callback(error, result)` in the poll phase or, without one,
returns a Promise. Text is encoded as UTF-8. Brotli needs the `brotli` extra.
"""

from collections.abc import Callable

from pyloop._data import Data, to_bytes
from pyloop._pool import Callback, Job, Outcome
from pyloop.zlib._codecs import (
    GZIP,
    ZLIB,
    BrotliDecompressor,
    Codec,
    Compressor,
    TooLargeError,
    ZlibDecompressor,
    convert,
)
from pyloop.zlib._transform import Transform

__all__ = [
    "MAX_LENGTH",
    "TooLargeError",
    "Transform",
    "brotli_compress",
    "brotli_decompress",
    "create_brotli_compress",
    "create_brotli_decompress",
    "create_deflate",
    "create_gunzip",
    "create_gzip",
    "create_inflate",
    "deflate",
    "gunzip",
    "gzip",
    "inflate",
]

MAX_LENGTH = 256 * 1024 * 1024


def _whole(
    public: Callable[..., object], codec: Codec, data: Data, callback: Callback
) -> Outcome[bytes]:
    return Job.WORK.submit(public, callback, convert, codec, to_bytes(data))


def gzip(data: Data, *, level: int = -1, callback: Callback = None) -> Outcome[bytes]:
    """Compress in the gzip format."""
    return _whole(gzip, Compressor.for_zlib(GZIP, level), data, callback)


def gunzip(
    data: Data, *, max_length: int | None = MAX_LENGTH, callback: Callback = None
) -> Outcome[bytes]:
    """Decompress every member of gzip data; more than `max_length` bytes is a TooLargeError."""
    return _whole(gunzip, ZlibDecompressor(GZIP, max_length), data, callback)


def deflate(data: Data, *, level: int = -1, callback: Callback = None) -> Outcome[bytes]:
    """Compress in the zlib format."""
    return _whole(deflate, Compressor.for_zlib(ZLIB, level), data, callback)


def inflate(
    data: Data, *, max_length: int | None = MAX_LENGTH, callback: Callback = None
) -> Outcome[bytes]:
    """Decompress the zlib format; more than `max_length` bytes is a TooLargeError."""
    return _whole(inflate, ZlibDecompressor(ZLIB, max_length), data, callback)


def brotli_compress(data: Data, *, quality: int = 11, callback: Callback = None) -> Outcome[bytes]:
    """Compress with Brotli."""
    return _whole(brotli_compress, Compressor.for_brotli(quality), data, callback)


def brotli_decompress(
    data: Data, *, max_length: int | None = MAX_LENGTH, callback: Callback = None
) -> Outcome[bytes]:
    """Decompress Brotli; more than `max_length` bytes is a TooLargeError."""
    return _whole(brotli_decompress, BrotliDecompressor(max_length), data, callback)


def create_gzip(*, level: int = -1) -> Transform:
    """Return gzip() as a stream."""
    return Transform(Compressor.for_zlib(GZIP, level))


def create_gunzip(*, max_length: int | None = None) -> Transform:
    """Return gunzip() as a stream. Its memory is constant, so by default it has no limit."""
    return Transform(ZlibDecompressor(GZIP, max_length))


def create_deflate(*, level: int = -1) -> Transform:
    """Return deflate() as a stream."""
    return Transform(Compressor.for_zlib(ZLIB, level))


def create_inflate(*, max_length: int | None = None) -> Transform:
    """Return inflate() as a stream. Its memory is constant, so by default it has no limit."""
    return Transform(ZlibDecompressor(ZLIB, max_length))


def create_brotli_compress(*, quality: int = 11) -> Transform:
    """Return brotli_compress() as a stream."""
    return Transform(Compressor.for_brotli(quality))


def create_brotli_decompress(*, max_length: int | None = None) -> Transform:
    """Return brotli_decompress() as a stream, which by default has no limit."""
    return Transform(BrotliDecompressor(max_length))
