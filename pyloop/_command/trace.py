"""Tracing a whole process, for `pyloop run --trace`."""

import argparse
import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyloop._command.hooks import around_each_run, before_termination
from pyloop._command.output import say, writable
from pyloop.tracing._contents import Track
from pyloop.tracing._saving import writer_for
from pyloop.tracing._trace import DEFAULT_LIMIT, Trace

NO_LOOP = (
    "The program ran no pyloop. If it chooses a loop of its own, such as uvloop, "
    "give it pyloop.new_event_loop instead."
)


def _trace_file(name: str) -> Path:
    try:
        writer_for(Path(name))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return writable(name)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that start() reads."""
    group = parser.add_argument_group("tracing")
    group.add_argument(
        "--trace",
        type=_trace_file,
        metavar="FILE",
        help="save a trace, as .json or .html, at the end",
    )
    group.add_argument(
        "--limit",
        type=int,
        default=DEFAULT_LIMIT,
        metavar="N",
        help="the most entries that a thread's trace keeps (default: %(default)s)",
    )


class _ProgramTrace:
    """Keeps a trace of each thread that runs a loop, and saves them when the process ends."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._write = writer_for(path)  # now, before the program's modules can hide what it needs
        self._limit = limit
        self._process = os.getpid()
        self._thread = threading.local()
        self._tracks: list[tuple[str, float, Trace]] = []
        self._first_run = 0.0

    def start(self) -> None:
        around_each_run(self._tracing)
        before_termination(self._save)
        atexit.register(self._save)
        os.register_at_fork(after_in_child=self._stop)

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        self._join()  # and stay, for what is scheduled between runs
        yield

    def _join(self) -> None:
        if not hasattr(self._thread, "trace") and os.getpid() == self._process:
            now = time.monotonic()
            self._first_run = self._first_run or now
            self._thread.trace = trace = Trace(limit=self._limit)
            start_ms = (now - self._first_run) * 1e3
            self._tracks.append((threading.current_thread().name, start_ms, trace))

    def _stop(self) -> None:
        for _, _, trace in self._tracks:
            trace.stop()

    def _save(self) -> None:
        if os.getpid() != self._process:
            return
        ran_a_loop = bool(self._tracks)
        if not ran_a_loop:
            self._join()
        self._stop()
        tracks = [Track(name, start, each._contents()) for name, start, each in list(self._tracks)]
        self._write(self._path, tracks)
        events = sum(track.contents.event_count for track in tracks)
        notes = [f"Wrote {events} events to {self._path}."]
        notes += [track.contents.warning for track in tracks if track.contents.dropped]
        say(" ".join(["pyloop:", *notes, *([] if ran_a_loop else [NO_LOOP])]))


def start(options: argparse.Namespace) -> None:
    """Trace from now on, if the options ask for it."""
    if options.trace is not None:
        _ProgramTrace(options.trace, options.limit).start()
