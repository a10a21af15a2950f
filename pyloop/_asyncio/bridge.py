"""Running asyncio's loop on the core: its turn, signals, debug mode and error reports.

The loop inherits asyncio's cold paths (addresses, Server, subprocesses, signals), so that new
keywords and fixes arrive with each Python, and gives them the private methods they call.
"""

import asyncio
import os
import selectors
import signal
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from pyloop import _core

# Untyped, because the type stubs leave these modules' private names out.
base_events: Any = asyncio.base_events
constants: Any = sys.modules["asyncio.constants"]
format_helpers: Any = sys.modules["asyncio.format_helpers"]


def describe(callback: object, args: object = ()) -> str:
    """Name a callback and where it was defined, as asyncio's messages do."""
    return str(format_helpers._format_callback_source(callback, args))


class _SelectorView:
    """What the reprs of asyncio's own transports ask of loop._selector."""

    def __init__(self, loop: _core.LoopBase) -> None:
        self._loop = loop

    def get_key(self, fd: int) -> selectors.SelectorKey:
        reader, writer, _ = self._loop._watch_of(fd)
        events = (selectors.EVENT_READ if reader else 0) | (selectors.EVENT_WRITE if writer else 0)
        return selectors.SelectorKey(fd, fd, events, (reader, writer))

    def select(self, timeout: float | None = None) -> NoReturn:
        raise RuntimeError(
            "pyloop has no selector to drive by hand, as nest_asyncio does; "
            "in a notebook, pyloop.run() works as it is"
        )

    def close(self) -> None:
        pass


class AsyncioLoop(_core.LoopBase, asyncio.SelectorEventLoop):
    """asyncio's Unix loop on the native core."""

    if TYPE_CHECKING:
        _asyncgens: Any
        _default_executor: Any
        _ssock: Any
        _csock: Any
        _signal_handlers: dict[int, object]
        _check_thread: Callable[[], None]
        _check_callback: Callable[[object, str], None]
        _close_self_pipe: Callable[[], None]

    def __init__(self) -> None:
        try:
            super().__init__(_SelectorView(self))  # type: ignore[arg-type]
        except BaseException:
            self._closed = True  # frees the core's descriptors, and leaves __del__ nothing to do
            raise
        # Work outside the core that keeps a script alive, with its kind. A script ends only
        # between callbacks, so remove an entry in the loop's thread.
        self._holds: dict[object, str] = {}

    def _drive(self) -> None:
        """Turn until the run is over."""
        raise NotImplementedError

    def _run_once(self) -> None:
        """Make the whole run one step of the inherited run_forever()."""
        if self._self_pipe_pid != os.getpid():
            self._replace_self_pipe()
        self._while_running(self._drive)
        self._stopping = True

    def _needs_shutdown(self) -> bool:
        """Whether there are asynchronous generators or executor threads to wait for."""
        return bool(self._asyncgens) or self._default_executor is not None

    # The socket pair carries signal numbers only: other threads wake the loop through the core.

    def _make_self_pipe(self) -> None:
        super()._make_self_pipe()  # type: ignore[misc]
        self._self_pipe_pid = os.getpid()
        self._reference_reader(self._signal_fd(), False)

    def _signal_fd(self) -> int:
        return int(self._ssock.fileno())

    def _replace_self_pipe(self) -> None:
        """Keep a forked child and its parent from taking each other's signals."""
        self._close_self_pipe()
        self._make_self_pipe()
        if self._signal_handlers:
            signal.set_wakeup_fd(self._csock.fileno())

    def _add_callback(self, handle: Any) -> None:
        if not handle.cancelled():
            self.call_soon_threadsafe(handle._callback, *handle._args, context=handle._context)

    _add_callback_signalsafe = _add_callback

    # Called by the core.

    def _prepare_debug(self, handle: _core.Handle, method: str) -> None:
        if method != "call_soon_threadsafe":
            self._check_thread()
        self._check_callback(handle._callback, method)
        caller = sys._getframe().f_back
        stack = format_helpers.extract_stack(caller) if caller else traceback.StackSummary()
        handle._source_traceback = stack

    def _repr_cancelled(self, handle: Any) -> str:
        name, *details = handle._repr_info()
        return f"<{' '.join([name, 'cancelled', *details])}>"

    def _report_error(self, handle: _core.Handle, error: BaseException) -> None:
        options = {"debug": self.get_debug()} if sys.version_info >= (3, 13) else {}
        source = format_helpers._format_callback_source(handle._callback, handle._args, **options)
        context: dict[str, object] = {
            "message": f"Exception in callback {source}",
            "exception": error,
            "handle": handle,
        }
        if handle._source_traceback:
            context["source_traceback"] = handle._source_traceback
        self.call_exception_handler(context)

    def _report_slow(self, handle: _core.Handle, seconds: float) -> None:
        if seconds >= self.slow_callback_duration:
            name = base_events._format_handle(handle)
            base_events.logger.warning("Executing %s took %.3f seconds", name, seconds)


# Frames of this code and outward started the run, and belong to no callback.
RUN_CODE = AsyncioLoop._run_once.__code__
