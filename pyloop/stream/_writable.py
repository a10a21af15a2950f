"""The side of a stream that data goes into."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Self, TypeAlias

from pyloop import _core
from pyloop._core import Promise
from pyloop._data import Data, to_bytes
from pyloop.stream._base import HIGH_WATER_MARK, Stream
from pyloop.stream._emitter import ClosedError, check_listener

WriteCallback: TypeAlias = Callable[[BaseException | None], object]

_LARGEST_BATCH = 1024 * 1024


class Writable(Stream):
    """Takes chunks in order. Emits `drain` when it wants more, and `finish` after end()."""

    def __init__(self) -> None:
        super().__init__()
        self._has_finished = False
        self._write_limit = HIGH_WATER_MARK
        self._queue: deque[tuple[bytes, WriteCallback | None]] = deque()
        self._batch: list[tuple[bytes, WriteCallback | None]] = []  # being written
        self._end_callbacks: list[WriteCallback] = []
        self._needs_drain = self._is_ending = self._is_finishing = self._is_in_write = False
        self._has_failed = False
        self.writable_length = 0  # bytes taken and not yet written
        self.bytes_written = 0

    def write(self, data: Data, callback: WriteCallback | None = None) -> bool:
        """Queue a chunk, and return False if the caller should wait for `drain` or drained().

        `callback(error)` follows once the chunk has been written, or has failed.
        """
        _core.running_loop("write")
        check_listener(callback)
        chunk = self._encode(data) if isinstance(data, str) else to_bytes(data)
        if self._is_ending or self.destroyed:
            error = ClosedError(f"write after {'end' if self._is_ending else 'destroy'}")
            if callback is not None:
                _core.next_tick(callback, error)
            if not self.destroyed:
                _core.next_tick(self.emit, "error", error)
            return False
        self._queue.append((chunk, callback))
        self.writable_length += len(chunk)
        self._pump()
        has_room = self.writable_length < self._write_limit
        self._needs_drain |= not has_room
        return has_room and not self._has_failed

    def end(self, data: "Data | None" = None, callback: WriteCallback | None = None) -> Self:
        """Write a last chunk, if any, and finish once everything is written."""
        _core.running_loop("end")
        check_listener(callback)
        if data is not None:
            self.write(data)
        if callback is not None:
            if self._has_finished or self.destroyed:
                _core.next_tick(callback, None if self._has_finished else self._loss())
            else:
                self._end_callbacks.append(callback)
        self._is_ending = True
        self._pump()
        return self

    def drained(self) -> Promise[None]:
        """Return a Promise that is fulfilled when there is room to write: at once, if there is."""

        def has_room(_: str | None) -> bool:
            has_stopped = self.destroyed or self._has_failed
            return self._has_finished or not (self._needs_drain or has_stopped)

        return self._until(has_room, "drain", "finish")

    def _encode(self, text: str) -> bytes:
        return text.encode()

    def _write(self, data: bytes) -> None:
        """Write all of it, and call _written() now or later."""
        raise NotImplementedError

    def _final(self) -> None:
        """Do what follows the last write, and call _finalized() now or later."""
        self._finalized()

    def _pump(self) -> None:
        if not self._is_open or self._batch or self._has_failed or self.destroyed:
            return
        if self._queue:
            size = 0
            while self._queue and (size == 0 or size + len(self._queue[0][0]) <= _LARGEST_BATCH):
                self._batch.append(self._queue.popleft())
                size += len(self._batch[-1][0])
            self._is_in_write = True
            try:
                self._write(b"".join([chunk for chunk, _ in self._batch]))
            finally:
                self._is_in_write = False
        elif self._is_ending and not self._is_finishing:
            self._is_finishing = True
            self._final()

    def _written(self, error: BaseException | None = None) -> None:
        if self.destroyed:
            return
        batch, self._batch = self._batch, []
        size = sum([len(chunk) for chunk, _ in batch])
        self.writable_length -= size
        if error is None:
            self.bytes_written += size
        else:
            self._has_failed = True
        callbacks = [callback for _, callback in batch if callback is not None]
        if not self._is_in_write:
            self._after_write(callbacks, error)
        elif callbacks or error or self._needs_drain or self._queue or self._is_ending:
            _core.next_tick(self._after_write, callbacks, error)

    def _after_write(self, callbacks: list[WriteCallback], error: BaseException | None) -> None:
        if error is not None:
            self._call_each(callbacks, error)
            self.destroy(error)
            return
        try:
            if self._needs_drain and not (
                self.writable_length or self._is_ending or self.destroyed
            ):
                self._needs_drain = False
                self.emit("drain")
        finally:
            self._call_each(callbacks, None)
            self._pump()

    def _finalized(self) -> None:
        _core.next_tick(self._finish)

    def _finish(self) -> None:
        if not self.destroyed:
            self._has_finished = True
            callbacks, self._end_callbacks = self._end_callbacks, []
            self._call_each(callbacks, None)
            try:
                self.emit("finish")
            finally:
                self._destroy_if_done()

    def _call_each(self, callbacks: Iterable[WriteCallback], error: BaseException | None) -> None:
        for callback in callbacks:
            try:
                callback(error)
            except Exception as raised:
                message = f"Exception in write callback {callback!r}"
                self._loop.call_exception_handler({"message": message, "exception": raised})

    def _loss(self) -> BaseException:
        return self.error or ClosedError("the stream was destroyed before everything was written")

    def _opened(self) -> None:
        super()._opened()
        self._pump()

    def _drop_buffers(self) -> None:
        super()._drop_buffers()
        waiting = [callback for _, callback in (*self._batch, *self._queue) if callback is not None]
        waiting += self._end_callbacks
        self._batch, self._queue, self._end_callbacks = [], deque(), []
        self.writable_length = 0
        if waiting:
            _core.next_tick(self._call_each, waiting, self._loss())
