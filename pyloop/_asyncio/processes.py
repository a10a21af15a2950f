"""Child processes: asyncio's transport around Popen, with each exit heard through a pidfd."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen
from typing import Any

from pyloop import _core
from pyloop._asyncio import popen
from pyloop._asyncio.bridge import AsyncioLoop, base_events
from pyloop._asyncio.inherited import unix_events

UNKNOWN_STATUS = 255

if sys.version_info >= (3, 14):

    def _installed_watcher() -> Any:
        return None

else:
    import warnings

    def _installed_watcher() -> Any:
        """The policy's child watcher, if it has one already or makes one of its own kind."""
        policy = asyncio.get_event_loop_policy()
        is_inherited = getattr(policy.get_child_watcher, "__func__", None) in (
            asyncio.DefaultEventLoopPolicy.get_child_watcher,
            asyncio.AbstractEventLoopPolicy.get_child_watcher,
        )
        if is_inherited:
            return getattr(policy, "_watcher", None)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return policy.get_child_watcher()


def _reap(process: Popen[bytes]) -> int:
    """Collect the return code of a child that has ended."""
    try:
        return os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
    except ChildProcessError:
        if process.returncode is not None:  # Popen polls before it sends a signal
            return process.returncode
    base_events.logger.warning(
        "child process pid %d exit status already read:  will report returncode 255", process.pid
    )
    return UNKNOWN_STATUS


def _in_background(process: Popen[bytes], wait: Callable[[], object]) -> None:
    threading.Thread(target=wait, name=f"asyncio-waitpid-{process.pid}", daemon=True).start()


class _UnixSubprocessTransport(unix_events._UnixSubprocessTransport):  # type: ignore[misc]
    """asyncio's transport, under the name that its repr shows."""

    def _start(self, args: object, **options: Any) -> None:
        if popen.is_usable():
            self._proc = popen.popen(args, options)
        else:
            super()._start(args, **options)


class SubprocessLoop(AsyncioLoop):
    """The loop's child processes."""

    _child_watcher_callback: Callable[[int, int, Any], None]

    def __init__(self) -> None:
        self._children: dict[int, Popen[bytes]] = {}  # by pidfd
        super().__init__()

    async def _make_subprocess_transport(self, protocol: object, *args: Any, **options: Any) -> Any:
        waiter = self.create_future()
        spawn = _UnixSubprocessTransport
        watcher = _installed_watcher()
        if watcher is None:
            transport = spawn(self, protocol, *args, waiter=waiter, **options)
            self._watch_child(transport, transport._proc)
        else:
            with watcher as entered:
                watcher = watcher if sys.version_info >= (3, 12) else entered
                if not watcher.is_active():
                    raise RuntimeError(
                        "asyncio.get_child_watcher() is not activated, "
                        "subprocess support is not installed."
                    )
                transport = spawn(self, protocol, *args, waiter=waiter, **options)
                watcher.add_child_handler(transport.get_pid(), self._on_watcher_report, transport)
        self._holds[transport] = "Subprocess"
        try:
            await waiter
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException:
            transport.close()
            await asyncio.shield(transport._wait())
            raise
        return transport

    def _watch_child(self, transport: Any, process: Popen[bytes]) -> None:
        pidfd = _core.open_process(process.pid)
        if pidfd is not None:
            try:
                self._add_reader(pidfd, self._on_pidfd_ready, pidfd, transport)
            except OSError:
                os.close(pidfd)
            else:
                self._reference_reader(pidfd, False)
                self._children[pidfd] = process
                return
        _in_background(process, lambda: self._wait_in_thread(transport, process))

    def _forget_child(self, pidfd: int) -> Popen[bytes]:
        self._remove_reader(pidfd)
        os.close(pidfd)
        return self._children.pop(pidfd)

    def _on_pidfd_ready(self, pidfd: int, transport: Any) -> None:
        self._on_child_ended(transport, self._forget_child(pidfd))

    def _wait_in_thread(self, transport: Any, process: Popen[bytes]) -> None:
        """Leave the reaping to the loop, so that it never signals a number that was reused."""
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        try:
            self.call_soon_threadsafe(self._on_child_ended, transport, process)
        except RuntimeError:  # the loop is closed
            process.wait()

    def _on_child_ended(self, transport: Any, process: Popen[bytes]) -> None:
        self._report_exit(process.pid, _reap(process), transport)

    def _on_watcher_report(self, pid: int, returncode: int, transport: Any) -> None:
        self.call_soon_threadsafe(self._report_exit, pid, returncode, transport)

    def _report_exit(self, pid: int, returncode: int, transport: Any) -> None:
        self._holds.pop(transport, None)
        self._child_watcher_callback(pid, returncode, transport)

    def close(self) -> None:
        """Close the loop. Children that outlive it do not stay behind as zombies."""
        if not self.is_running():
            for process in [self._forget_child(pidfd) for pidfd in list(self._children)]:
                if process.poll() is None:
                    with suppress(RuntimeError):  # the interpreter is exiting
                        _in_background(process, process.wait)
        super().close()
