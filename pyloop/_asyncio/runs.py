"""What asyncio keeps private about a run: which loop is running, Ctrl-C and the clean-up."""

import asyncio
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pyloop import _core


def any_running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the loop that this thread is running, be it a pyloop or not."""
    return asyncio._get_running_loop()


def current_policy() -> object:
    """Return the policy, which asyncio still consults in the versions that warn of it."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return asyncio.get_event_loop_policy()


@contextmanager
def set_aside(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Hide the running loop and its current task, so that this thread can run another."""
    with ExitStack() as restore:
        if (task := asyncio.current_task(loop)) is not None:
            asyncio._leave_task(loop, task)
            restore.callback(asyncio._enter_task, loop, task)
        asyncio._set_running_loop(None)
        restore.callback(asyncio._set_running_loop, loop)
        yield


def ctrl_c_is_waiting() -> bool:
    """Whether asyncio.Runner answered Ctrl-C by cancelling a task, which needs the loop to turn."""
    handler = getattr(signal.getsignal(signal.SIGINT), "func", None)
    runner = getattr(handler, "__self__", None)
    return (
        isinstance(runner, asyncio.Runner)
        and runner._interrupt_count > 0  # type: ignore[attr-defined]
        and runner.get_loop() is _core.running_loop(None)
    )


def shut_down(loop: asyncio.AbstractEventLoop) -> None:
    """End the tasks, generators and executor that are left, as asyncio.run() does."""
    asyncio.runners._cancel_all_tasks(loop)  # type: ignore[attr-defined]
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.run_until_complete(loop.shutdown_default_executor())
