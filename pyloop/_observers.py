"""Lets a monitor or a trace start inside a running loop, or around the run that starts one."""

import threading
from typing import Any, Protocol

from pyloop import _core


class Observer(Protocol):
    def _attach(self, loop: Any) -> None:
        """Begin to observe a Loop that is running in this thread."""

    def _detach(self, loop: Any) -> None:
        """Stop observing it."""


class _Waiting(threading.local):
    def __init__(self) -> None:
        self.subscriptions: list[Subscription] = []


_waiting = _Waiting()


class Subscription:
    """Attaches an observer to the running loop or, with none, to each run in this thread."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._loop: _core.LoopBase | None = None
        self._list: list[Subscription] | None = None
        if (loop := _core.running_loop(None)) is not None:
            self.attach(loop)
        else:
            self._list = _waiting.subscriptions
            self._list.append(self)

    def attach(self, loop: _core.LoopBase) -> None:
        self._observer._attach(loop)
        self._loop = loop

    def detach(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            self._observer._detach(loop)

    def cancel(self) -> None:
        """Detach for good. May be called again, and from any thread."""
        waiting, self._list = self._list, None
        if waiting is not None:
            waiting.remove(self)
        self.detach()


def waiting() -> list[Subscription]:
    """Return this thread's subscriptions that no loop has taken."""
    return [each for each in _waiting.subscriptions if each._loop is None]
