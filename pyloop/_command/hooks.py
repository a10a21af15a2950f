"""Acting at moments of a program's life: each run of a loop, and SIGTERM."""

import functools
import os
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager

from pyloop._loop import Loop


def around_each_run(context: Callable[[], AbstractContextManager[object]]) -> None:
    """From now on, run every loop of every thread inside a new `context()`."""
    run_forever = Loop.run_forever

    @functools.wraps(run_forever)
    def wrapper(loop: Loop) -> None:
        with context():
            run_forever(loop)

    Loop.run_forever = wrapper  # type: ignore[method-assign, assignment]


def before_termination(action: Callable[[], object]) -> None:
    """Call `action()` on SIGTERM, and then let the signal do what it would have."""
    previous = signal.getsignal(signal.SIGTERM)

    def on_terminate(number: int, frame: object) -> None:
        signal.signal(number, previous)
        try:
            action()
        finally:
            signal.raise_signal(number)

    def restore() -> None:
        if signal.getsignal(signal.SIGTERM) is on_terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    if previous != signal.SIG_IGN:
        signal.signal(signal.SIGTERM, on_terminate)
        # A worker that is deep in native code would not die of a signal that Python handles.
        os.register_at_fork(after_in_child=restore)
