"""What every stream has: a limit on its buffer, and an end of life."""

from typing import Any, Self

from pyloop import _core
from pyloop._core import Promise
from pyloop.stream._emitter import Emitter

HIGH_WATER_MARK = 64 * 1024


def check_high_water_mark(size: int) -> int:
    if not isinstance(size, int) or size < 1:
        raise ValueError(f"high_water_mark must be a positive integer, not {size!r}")
    return size


class Stream(Emitter):
    """Emits `error` if it fails, and always `close` last."""

    def __init__(self) -> None:
        super().__init__()
        self.destroyed = False
        self._is_open = True  # a subclass that has to open first clears this, then calls _opened()
        self._has_ended = self._has_finished = True  # of a side that the stream does not have

    def destroy(self, error: BaseException | None = None) -> Self:
        """Close now, dropping whatever is buffered, and emit the error if there is one."""
        if not self.destroyed:
            _core.running_loop("destroy")
            self.destroyed = True
            self.error = error
            self._drop_buffers()
            self._release()
        return self

    def finished(self) -> Promise[None]:
        """Return a Promise that is fulfilled once the stream has done its work and closed."""
        return self._until_done(reading=True, writing=True).then(lambda _: None)

    def _until_done(self, *, reading: bool, writing: bool) -> Promise[Any]:
        """Wait for those sides, and for the close if the other is not keeping the stream open."""

        def is_done(_: str | None) -> bool:
            if self._has_ended and self._has_finished:
                return self.closed and self.error is None
            return (self._has_ended or not reading) and (self._has_finished or not writing)

        return self._until(is_done, "end", "finish")

    def _destroy_if_done(self) -> None:
        if self._has_ended and self._has_finished:
            self.destroy()

    def _opened(self) -> None:
        self._is_open = True

    def _drop_buffers(self) -> None:
        pass

    def _release(self) -> None:
        """Let go of what is underneath, and see that `error` and `close` follow."""
        _core.next_tick(self._announce_close)

    def _announce_close(self) -> None:
        try:
            if self.error is not None:
                self.emit("error", self.error)
        finally:
            self.closed = True
            self.emit("close")
