"""Files as streams. Each has one operation on the pool at a time."""

import codecs
import operator
import os
from collections.abc import Callable
from io import FileIO
from typing import Any

from pyloop import _core
from pyloop._pool import Job, check_encoding
from pyloop.fs._calls import Flag, Path, checked, write_flags
from pyloop.stream import Readable, Stream, Writable
from pyloop.stream._base import HIGH_WATER_MARK, check_high_water_mark


class _FileStream(Stream):
    """Emits `open` with the descriptor, and `close` from the poll phase."""

    _file: FileIO

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = checked(path)
        self._is_open = False
        self._is_busy = False

    def _open(self, open_file: Callable[[], FileIO]) -> None:
        def keep() -> None:
            self._file = open_file()

        def announce(_: None) -> None:
            try:
                self.emit("open", self._file.fileno())
                self.emit("ready")
            finally:
                self._opened()

        self._run(announce, keep)

    def _run(self, then: Callable[[Any], object], function: Callable[..., Any], *args: Any) -> None:
        def on_done(error: BaseException | None, result: Any) -> None:
            self._is_busy = False
            if self.destroyed:
                self._release()
            elif error is not None:
                self.destroy(self._named(error))
            else:
                then(result)

        Job.FILE.submit(type(self), on_done, function, *args)
        self._is_busy = True

    def _named(self, error: BaseException | None) -> BaseException | None:
        if isinstance(error, OSError) and error.errno is not None:
            error.filename = self.path
        return error

    def _release(self) -> None:
        def on_closed(error: BaseException | None, _: None) -> None:
            self.error = self.error or self._named(error)
            _core.next_tick(self._announce_close)

        if self._is_busy:
            return  # the descriptor must outlive the operation, which comes back here
        if hasattr(self, "_file"):
            Job.FILE.submit(type(self), on_closed, self._file.close)
        else:
            super()._release()


class ReadStream(_FileStream, Readable):
    """What create_read_stream() returns."""

    def __init__(
        self, path: Path, encoding: str | None, start: int, end: int | None, high_water_mark: int
    ) -> None:
        super().__init__(path)
        if operator.index(start) < 0 or (end is not None and operator.index(end) < start):
            raise ValueError(f"expected 0 <= start <= end, not start={start} and end={end}")
        self._read_limit = check_high_water_mark(high_water_mark)
        self._length = None if end is None else end - start + 1
        self.bytes_read = 0
        if encoding is not None:
            self.set_encoding(encoding)

        def open_file() -> FileIO:
            file = FileIO(self.path)
            try:
                if start > 0:  # a pipe cannot seek
                    file.seek(start)
            except BaseException:
                file.close()
                raise
            return file

        self._open(open_file)

    def _read(self) -> None:
        size = self._read_limit
        if self._length is not None:
            size = min(size, self._length - self.bytes_read)
        self._run(self._on_read, self._file.read, size)

    def _on_read(self, chunk: bytes) -> None:
        self.bytes_read += len(chunk)
        self._push(chunk or None)


class WriteStream(_FileStream, Writable):
    """What create_write_stream() returns."""

    def __init__(
        self, path: Path, encoding: str, flag: Flag, mode: int, high_water_mark: int
    ) -> None:
        super().__init__(path)
        check_encoding(encoding)
        flags = write_flags(flag)
        mode = operator.index(mode)
        self._write_limit = check_high_water_mark(high_water_mark)
        self._encode = codecs.getincrementalencoder(encoding)().encode  # one byte-order mark
        self._open(
            lambda: FileIO(self.path, "w", opener=lambda name, _: os.open(name, flags, mode))
        )

    def _write(self, data: bytes) -> None:
        self._run(self._written, self._write_all, memoryview(data))

    def _write_all(self, data: memoryview) -> None:
        while data:
            data = data[self._file.write(data) :]


def create_read_stream(
    path: Path,
    *,
    encoding: str | None = None,
    start: int = 0,
    end: int | None = None,
    high_water_mark: int = HIGH_WATER_MARK,
) -> ReadStream:
    """Read a file in chunks of `high_water_mark` bytes. As in Node, `end` is the last byte read."""
    _core.running_loop("create_read_stream")
    return ReadStream(path, encoding, start, end, high_water_mark)


def create_write_stream(
    path: Path,
    *,
    encoding: str = "utf-8",
    flag: Flag = "w",
    mode: int = 0o666,
    high_water_mark: int = HIGH_WATER_MARK,
) -> WriteStream:
    """Write a file in chunks. The flag "a" appends, and "wx" fails if the file exists."""
    _core.running_loop("create_write_stream")
    return WriteStream(path, encoding, flag, mode, high_water_mark)
