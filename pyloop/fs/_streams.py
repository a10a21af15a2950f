"""Files as streams. Each has one operation on the pool at a time."""

import codecs
import operator
import os
import threading
from collections.abc import Callable
from io import FileIO
from typing import Any

from pyloop import _core
from pyloop._data import check_encoding
from pyloop._loop import logger
from pyloop._pool import Job
from pyloop.fs._files import Flag, Path, checked, open_for_writing, write_all, write_flags
from pyloop.stream import Readable, Stream, Writable
from pyloop.stream._base import HIGH_WATER_MARK, check_high_water_mark


class _FileStream(Stream):
    """Emits `open` with the descriptor, then `ready`, and `close` from the poll phase."""

    _file: FileIO

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = checked(path)
        self._is_open = False
        self._is_busy = False
        self._failure: BaseException | None = None  # of a job, as soon as it happens
        self._pid = os.getpid()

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
        first_to_leave = threading.Lock()

        def leave() -> None:
            """If the loop is closed before on_done(), the later of it and the job winds up."""
            if self._pid == os.getpid() and not first_to_leave.acquire(blocking=False):
                self._wind_up()

        def job() -> Any:
            try:
                return function(*args)
            except BaseException as error:
                self._failure = error
                raise
            finally:
                leave()

        def on_done(error: BaseException | None, result: Any) -> None:
            self._is_busy = False
            self._loop._on_close.pop(self, None)
            if self.destroyed:
                self._release()
            elif error is not None:
                self.destroy(self._named(error))
            else:
                then(result)

        Job.FILE.submit(type(self), on_done, job)
        self._is_busy = True
        self._loop._on_close[self] = leave

    def _wind_up(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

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
        self._encoder = codecs.getincrementalencoder(encoding)()
        self._mark, self._owed_mark = self._encoder.encode(""), b""
        self._open(lambda: open_for_writing(self.path, flags, mode))

    def _encode(self, text: str) -> bytes:
        data = self._encoder.encode(text, final=True)
        if self._mark and self.bytes_written == self.writable_length == 0:
            self._owed_mark, self._mark = self._mark, b""
        return data

    def _write(self, data: bytes) -> None:
        self._run(self._written, write_all, self._file, data, self._take_mark())

    def _take_mark(self) -> bytes:
        mark, self._owed_mark = self._owed_mark, b""
        return mark

    def _wind_up(self) -> None:
        try:
            try:
                while self._queue and self._failure is None:
                    write_all(self._file, self._queue.popleft()[0], self._take_mark())
            finally:
                super()._wind_up()
        except OSError as error:
            self._failure = error
        if self._failure is not None:
            logger.error("Writing %r failed as its loop closed: %s", self.path, self._failure)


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
