"""Events, for streams and servers."""

from collections.abc import Callable
from types import CoroutineType
from typing import Any

from pyee import EventEmitter

from pyloop import _core
from pyloop._core import Promise


class ClosedError(OSError):
    """A stream was closed, or ended, before it could do what was asked."""


def check_listener(listener: object) -> None:
    if listener is not None and not callable(listener):
        raise TypeError(f"a callable object was expected, got {listener!r}")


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
