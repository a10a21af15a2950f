"""A connection as a stream, on the loop's asyncio transport."""

import asyncio
import errno
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pyloop import _core, dns
from pyloop._asyncio.transports import drop_transport, open_transport
from pyloop.net._addresses import Address, describe, failure, tcp_target
from pyloop.net._closing import in_close_phase
from pyloop.net._endpoint import Endpoint
from pyloop.stream import Readable, Writable

_ATTEMPT_TIMEOUT_MS = 250  # for each of a host's addresses but the last, as in Node
_LONGEST_KEEP_ALIVE_MS = 32_767_000  # the kernel's limit


class _Events(asyncio.Protocol):
    """Passes each event on in a tick. The order is the same as calling at once, but listeners run
    outside the transport, which would drop the connection if one of them raised."""

    def __init__(self, owner: "Socket") -> None:
        self._owner = owner

    def data_received(self, data: bytes) -> None:
        _core.next_tick(self._owner._on_received, data)

    def eof_received(self) -> bool:
        _core.next_tick(self._owner._on_received, None)
        return True

    def buffer_emptied(self) -> None:
        _core.next_tick(self._owner._on_buffer_emptied)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self._owner.destroyed:
            _core.next_tick(self._owner.destroy, exc)


class Socket(Endpoint, Readable, Writable):
    """A TCP or Unix connection, from connect() or a server's `connection` event.

    Emits `connect`, `ready`, `data`, `drain`, `end`, `finish`, `timeout`, `error`, and last
    `close`, which is told whether there was an error.
    """

    def __init__(self, *, allow_half_open: bool = False) -> None:
        super().__init__()
        self.allow_half_open = allow_half_open
        self.connecting = False
        self.remote: Address | str | bytes | None = None
        self.bytes_read = 0
        self._is_open = False
        self._is_wanted = True
        self._is_sending = False
        self._transport: Any = None
        self._options: dict[tuple[int, int], int] = {}
        self._idle_timer: _core.Timeout | None = None
        self._attempt_timer: _core.Timeout | None = None
        self._on_release: Callable[[], None] | None = None

    def set_timeout(self, timeout_ms: float, callback: Callable[[], object] | None = None) -> Self:
        """Emit `timeout` after so long with no traffic, or never if 0. It does not close."""
        _core.clear_timeout(self._idle_timer)
        self._idle_timer = None
        if timeout_ms != 0 and not self.destroyed:
            self._idle_timer = _core.set_timeout(self.emit, timeout_ms, "timeout").unref()
            if callback is not None:
                self.once("timeout", callback)
        return self

    def set_no_delay(self, no_delay: bool = True) -> Self:
        """Turn Nagle's algorithm off, as it is at first, or on."""
        return self._set_options({(socket.IPPROTO_TCP, socket.TCP_NODELAY): bool(no_delay)})

    def set_keep_alive(self, enable: bool = True, initial_delay_ms: int = 0) -> Self:
        """Have TCP probe an idle connection. A delay under a second leaves the system's."""
        if not initial_delay_ms <= _LONGEST_KEEP_ALIVE_MS:
            raise ValueError(
                f"initial_delay_ms must be at most {_LONGEST_KEEP_ALIVE_MS}, not {initial_delay_ms}"
            )
        options = {(socket.SOL_SOCKET, socket.SO_KEEPALIVE): int(bool(enable))}
        if initial_delay_ms >= 1000:
            options[socket.IPPROTO_TCP, socket.TCP_KEEPIDLE] = int(initial_delay_ms // 1000)
        return self._set_options(options)

    def _set_options(self, options: dict[tuple[int, int], int]) -> Self:
        if self._transport is None:
            self._options |= options
        elif self._socket is not None and self._socket.family != socket.AF_UNIX:
            for (level, option), value in options.items():
                self._socket.setsockopt(level, option, value)
        return self

    # Connecting.

    def _connect(self, place: int | str | bytes, host: str) -> None:
        self.connecting = True
        if not isinstance(place, int):
            self._attempt([(socket.AF_UNIX, place)], None)
            return

        def on_found(error: BaseException | None, found: list[dns.Address]) -> None:
            if error is not None or self.destroyed:
                self.destroy(error)
                return
            try:
                targets = [tcp_target(address, place) for address, _ in found]
            except (OSError, UnicodeError) as refusal:  # an IPv6 address names no real interface
                self.destroy(refusal)
            else:
                self._attempt(targets, None)

        dns.lookup(host, all=True, callback=on_found)

    def _attempt(self, targets: list[tuple[int, Any]], first_error: OSError | None) -> None:
        (family, target), *others = targets

        def on_outcome(error: OSError | None) -> None:
            if self.destroyed:
                return
            self._stop_attempt()
            if error is None:
                self._on_connected(target)
                return
            self._close_socket()
            error = failure(error, "connect to", target)
            if others:
                self._attempt(others, first_error or error)
            else:
                self.destroy(first_error or error)

        def on_writable() -> None:
            code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            on_outcome(OSError(code, "") if code else None)

        try:
            sock = socket.socket(family)
            self._own(sock)
            code = sock.connect_ex(target)
            if code not in (0, errno.EINPROGRESS):
                raise OSError(code, "")
        except OSError as error:
            if family == socket.AF_UNIX:
                _core.queue_pending(on_outcome, error)
            else:
                on_outcome(error)
            return
        self._loop.add_writer(sock, on_writable)
        if others:
            too_slow = OSError(errno.ETIMEDOUT, "")
            self._attempt_timer = _core.set_timeout(on_outcome, _ATTEMPT_TIMEOUT_MS, too_slow)

    def _stop_attempt(self) -> None:
        _core.clear_timeout(self._attempt_timer)
        if self._socket is not None and self._transport is None:
            self._loop.remove_writer(self._socket)

    def _on_connected(self, peer: Any) -> None:
        self.connecting = False
        self._start(peer)
        self._note_traffic()
        self.emit("connect")
        self.emit("ready")

    def _start(self, peer: Any) -> None:
        self.remote = describe(peer)
        events = _Events(self)
        self._transport = open_transport(self._loop, self._socket, events)
        self._transport._on_drained = events.buffer_emptied
        self._transport._set_referenced(False)  # _update_hold() decides
        self._transport.pause_reading()  # so that resuming reads from the very next poll
        self._set_options(self._options)
        self._opened()

    # Reading and writing.

    def _resource(self) -> str | None:
        # As in libuv: a write under way always counts, and a socket that is not reading does not.
        return "TCPSocketWrap" if self._is_sending or (self._has_ref and self._is_reading) else None

    def _note_traffic(self) -> None:
        if self._idle_timer is not None:
            self._idle_timer.refresh()

    def _read(self) -> None:
        self._transport.resume_reading()
        self._update_hold()

    def _on_received(self, data: bytes | None) -> None:
        self._note_traffic()
        self.bytes_read += len(data or b"")
        try:
            self._push(data)
        finally:
            if not self._is_reading and not self.destroyed:
                if data is not None:
                    self._transport.pause_reading()
                self._update_hold()

    def _after_end(self) -> None:
        if self.allow_half_open or self._is_ending:
            super()._after_end()
        else:
            _core.next_tick(self.end)

    def _write(self, data: bytes) -> None:
        self._note_traffic()
        self._transport.write(data)
        self._is_sending = self._transport.get_write_buffer_size() > 0
        if self._transport._error is not None:
            self._written(self._transport._error)
        elif self._is_sending:
            self._update_hold()
        else:
            self._written()

    def _on_buffer_emptied(self) -> None:
        if self._transport._error is not None:
            if not self._has_failed:  # or else the write that failed is about to say so
                self.destroy(self._transport._error)
        elif self._is_sending and self._transport.get_write_buffer_size() == 0:
            self._is_sending = False
            self._update_hold()
            self._note_traffic()
            self._written()

    def _final(self) -> None:
        _core.queue_pending(self._shut_down)

    def _shut_down(self) -> None:
        if not self.destroyed:
            with suppress(OSError):  # the peer has gone, which reading will report
                self._transport.write_eof()
            self._finalized()

    # Closing.

    def _close_socket(self) -> None:
        if self._transport is not None:
            self.destroyed = True  # also when it is the loop's close that brings us here
            drop_transport(self._transport)  # now, as Node does, not after a poll
        super()._close_socket()

    def _release(self) -> None:
        self.connecting = False
        _core.clear_timeout(self._idle_timer)
        self._stop_attempt()
        self._close_socket()
        if self.error is not None:
            _core.next_tick(self.emit, "error", self.error)
        in_close_phase(self._announce_close)
        if self._on_release is not None:
            self._on_release()

    def _announce_close(self) -> None:
        self.closed = True
        self.emit("close", self.error is not None)
