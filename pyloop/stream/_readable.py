"""The side of a stream that data comes out of."""

import codecs
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any, Self, TypeVar

from pyloop import _core
from pyloop._data import check_encoding
from pyloop.stream._base import HIGH_WATER_MARK, Stream
from pyloop.stream._writable import Writable

W = TypeVar("W", bound=Writable)


class Readable(Stream):
    """Emits `data` for each chunk and then `end`; or use `async for`.

    Chunks are bytes, or str once there is an encoding. It stops reading ahead at its high-water
    mark, so a slow consumer holds back the source.
    """

    def __init__(self) -> None:
        super().__init__()
        self._has_ended = False
        self._read_limit = HIGH_WATER_MARK
        self._chunks: deque[Any] = deque()
        self._unread = 0
        self._decoder: codecs.IncrementalDecoder | None = None
        self._is_flowing: bool | None = None  # None until somebody chooses
        self._is_wanted = False
        self._is_reading = False  # _read() was called, and _push() has not answered
        self._is_exhausted = False
        self._pipes: dict[Writable, Callable[[], None]] = {}  # how to undo each
        self._full_pipes: set[Writable] = set()

    def set_encoding(self, encoding: str) -> Self:
        """Give text from now on. A character that is split between chunks comes out whole."""
        check_encoding(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
        if self._decoder is not None:
            decoder.decode(self._decoder.getstate()[0])
        elif self._chunks:
            text = decoder.decode(b"".join(self._chunks), self._is_exhausted)
            self._chunks, self._unread = deque([text] if text else []), len(text)
        self._decoder = decoder
        return self

    def pause(self) -> Self:
        """Stop emitting `data`."""
        self._is_flowing = False
        return self

    def resume(self) -> Self:
        """Emit `data` from the next tick on, even if nobody listens."""
        if not self._is_flowing:
            _core.next_tick(self._flow)
            self._is_flowing = True
        return self

    def is_paused(self) -> bool:
        """Whether pause() is in force."""
        return self._is_flowing is False

    def read(self) -> Any:
        """Take the next buffered chunk, or None; `readable` is emitted when there is more."""
        chunk = self._chunks.popleft() if self._chunks else None
        if chunk is not None:
            self._unread -= len(chunk)
        self._is_wanted = True
        self._fill()
        try:
            if chunk is not None:
                self.emit("data", chunk)
        finally:
            self._end_if_empty()
        return chunk

    async def __aiter__(self) -> AsyncIterator[Any]:
        """Yield each chunk. Leaving the loop early destroys the stream."""

        def has_news(_: str | None) -> bool:
            return bool(self._chunks) or self._has_ended

        def keep_for_later(error: BaseException) -> None:
            if error is not self.error and self.listeners("error") == [keep_for_later]:
                raise error

        self.pause().on("error", keep_for_later)
        try:
            while not self._has_ended:
                if (chunk := self.read()) is not None:
                    yield chunk
                else:
                    await self._until(has_news, "readable", "end")
        finally:
            if self.error is None:
                self._forget("error", keep_for_later)
            if not self._has_ended and _core.running_loop(None) is self._loop:
                self.destroy()

    def pipe(self, target: W, *, end: bool = True) -> W:
        """Write everything to `target` no faster than it takes it, then end it. Returns `target`.

        As in Node, errors are not passed along: pipeline() does that.
        """
        if not isinstance(target, Writable):
            raise TypeError(f"pipe() needs a writable stream, not {type(target).__name__}")
        if target in self._pipes:
            raise ValueError("the stream is already piped to that target")

        def on_data(chunk: Any) -> None:
            try:
                has_room = target.write(chunk)
            except UnicodeError as error:  # or else the target would go on without this chunk
                target.destroy(error)
                has_room = False
            if not has_room and target in self._pipes:
                self._full_pipes.add(target)
                self.pause()

        def on_drain() -> None:
            self._full_pipes.discard(target)
            if self._pipes and not self._full_pipes:
                self.resume()

        def on_end() -> None:
            self.unpipe(target)
            if end:
                target.end()

        links: list[tuple[Stream, str, Callable[..., object]]] = [
            (self, "data", on_data),
            (self, "end", on_end),
            (target, "drain", on_drain),
            (target, "close", lambda *_: self.unpipe(target)),
        ]

        def undo() -> None:
            for stream, event, listener in links:
                stream._forget(event, listener)
            if not self._pipes:
                self.pause()
            on_drain()

        self._pipes[target] = undo
        for stream, event, listener in links:
            stream.on(event, listener)
        if self._has_ended:
            _core.next_tick(on_end)
        self.resume()
        return target

    def unpipe(self, target: Writable) -> Self:
        """Undo pipe(). With no other target, the stream pauses."""
        if target in self._pipes:
            self._pipes.pop(target)()
        return self

    def _read(self) -> None:
        """Fetch a chunk and, in a later callback, _push() it."""
        raise NotImplementedError

    def _push(self, data: bytes | None) -> None:
        """Take the source's next chunk, or None at its end."""
        if self.destroyed:
            return
        chunk: bytes | str | None = data
        if self._decoder is not None:
            try:
                chunk = self._decoder.decode(data or b"", data is None)
            except UnicodeError as error:
                self.destroy(error)
                return
        self._is_reading = False
        self._is_exhausted = data is None
        if chunk:
            self._chunks.append(chunk)
            self._unread += len(chunk)
        if self._is_flowing:
            self._flow()
        else:
            self._fill()
            self._end_if_empty()
            self.emit("readable")

    def _fill(self) -> None:
        is_busy = self._is_reading or self._is_exhausted or self.destroyed
        if self._is_open and self._is_wanted and not is_busy and self._unread < self._read_limit:
            self._is_reading = True
            self._read()

    def _flow(self) -> None:
        try:
            while self._is_flowing and self.read() is not None and self._chunks:
                pass
        finally:
            if self._is_flowing and self._chunks:  # a listener raised
                _core.next_tick(self._flow)

    def _end_if_empty(self) -> None:
        if self._is_exhausted and not self._chunks and not self._has_ended:
            _core.next_tick(self._end)

    def _end(self) -> None:
        if not self._has_ended and not self.destroyed:
            self._has_ended = True
            try:
                self.emit("end")
            finally:
                self._after_end()

    def _after_end(self) -> None:
        self._destroy_if_done()

    def _opened(self) -> None:
        super()._opened()
        self._fill()

    def _drop_buffers(self) -> None:
        super()._drop_buffers()
        self._chunks.clear()
        self._unread = 0

    def _add_event_handler(self, event: str, k: Callable[..., Any], v: Callable[..., Any]) -> None:
        super()._add_event_handler(event, k, v)
        if event == "data" and self._is_flowing is None:
            self.resume()
        elif event == "readable" and not self._is_wanted:
            self._is_wanted = True
            self._fill()
