"""Taking over the calling thread for one run.

A Jupyter kernel runs each cell inside its own event loop. That loop is set aside for the run and
stands still meanwhile, as it does during any cell that computes.
"""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pyloop._asyncio.runs import any_running_loop, set_aside
from pyloop._ipython import ipython_shell


def _is_kernels(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether cells run in this loop: the kernel's own, or that of a subshell's thread."""
    kernel = getattr(ipython_shell(), "kernel", None)
    return kernel is not None and any(
        getattr(getattr(owner, "io_loop", None), "asyncio_loop", None) is loop
        for owner in (kernel, threading.current_thread())
    )


def _take_signals(restore: ExitStack) -> None:
    if threading.current_thread() is threading.main_thread():
        # In a cell that awaits, the kernel answers SIGINT through its loop, which cannot turn now.
        restore.callback(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        # A run that adds a signal handler takes the wake-up descriptor, and clears it at the end.
        wakeup_fd = signal.set_wakeup_fd(-1)
        signal.set_wakeup_fd(wakeup_fd)
        restore.callback(signal.set_wakeup_fd, wakeup_fd)


@contextmanager
def own_thread(function: str) -> Iterator[None]:
    """Refuse to start inside any loop but a kernel's, and leave no other loop current."""
    outer = any_running_loop()
    if outer is not None and not _is_kernels(outer):
        raise RuntimeError(f"pyloop.{function}() cannot be called from a running event loop")
    with ExitStack() as restore:
        restore.callback(asyncio.set_event_loop, outer)
        if outer is not None:
            restore.enter_context(set_aside(outer))
            _take_signals(restore)
        yield
