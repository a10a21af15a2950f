"""What every stream has: events, and an end of life."""

from collections.abc import Callable
from types import CoroutineType
from typing import Any, Self

from pyee import EventEmitter

from pyloop import _core
from pyloop._core import Promise

HIGH_WATER_MARK = 64 * 1024


class ClosedError(OSError):
    """A stream was closed, or ended, before it could do what was asked."""


def check_listener(listener: object) -> None:
    if listener is not None and not callable(listener):
        raise TypeError(f"a callable object was expected, got {listener!r}")


def check_high_water_mark(size: int) -> int:
    if not isinstance(size, int) or size < 1:
        raise ValueError(f"high_water_mark must be a positive integer, not {size!r}")
    return size


class Emitter(EventEmitter):
    """A pyee event emitter that belongs to the running loop, and is used from its thread.

    An `error` event with no listener raises. A listener that is an `async def` runs as a task.
    """

    def __init__(self) -> None:
        super().__init__()
        self._loop = _core.running_loop(type(self).__name__)
        self.closed = False
        self.error: BaseException | None = None

    def when(self, event: str) -> Promise[Any]:
        """Return a Promise of the next such event's argument; `error` or `close` rejects it."""
        return self._until(lambda name: name == event, event)

    def _until(self, is_done: Callable[[str | None], bool], *events: str) -> Promise[Any]:
        """Ask `is_done(None)` now and `is_done(event)` at each event, until `error` or `close`."""
        promise, resolve, reject = Promise.with_resolvers()

        def hear(event: str | None, value: object = None) -> None:
            if event == "error" and event not in events:
                reject(value)
            elif is_done(event):
                resolve(value)
            elif self.closed:
                reject(self.error or ClosedError(f"the {type(self).__name__} was closed too soon"))
            else:
                return
            for name, listener in listeners.items():
                self._forget(name, listener)

        def listener_for(event: str) -> Callable[..., None]:
            return lambda value=None, *_: hear(event, value)

        listeners = {event: listener_for(event) for event in (*events, "error", "close")}
        for event, listener in listeners.items():
            self.on(event, listener)
        hear(None)
        return promise

    def _forget(self, event: str, listener: Callable[..., object]) -> None:
        if listener in self.listeners(event):
            self.remove_listener(event, listener)

    def _add_event_handler(self, event: str, k: Callable[..., Any], v: Callable[..., Any]) -> None:
        check_listener(k)
        super()._add_event_handler(event, k, v)

    def _emit_run(
        self, f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        result = f(*args, **kwargs)
        if type(result) is CoroutineType:
            Promise.resolve(result)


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
