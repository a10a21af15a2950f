"""Keeping stalls, and logging them, in bounded memory and at a bounded rate."""

import threading
import time
from collections import deque
from dataclasses import dataclass

from pyloop._loop import logger
from pyloop.health._stall import BlockingLine, Stall

KEPT_STALLS = 1000
KEPT_LINES = 256
QUIET_SECONDS = 10.0


@dataclass(slots=True)
class _Entry:
    line: BlockingLine
    logged_at: float = -QUIET_SECONDS
    unlogged: int = 0


class Ledger:
    """The latest stalls, and totals for the lines that blocked the longest. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._stalls: deque[Stall] = deque(maxlen=KEPT_STALLS)
        self._entries: dict[object, _Entry] = {}
        self.count = 0

    def stalls(self) -> list[Stall]:
        with self._lock:
            return list(self._stalls)

    def lines(self) -> list[BlockingLine]:
        with self._lock:
            lines = [entry.line for entry in self._entries.values()]
        return sorted(lines, key=lambda line: -line.total_ms)

    def report(self, threshold_ms: float, limit: int) -> str:
        if not (lines := self.lines()):
            return f"No stall of {threshold_ms:g} ms or more"
        title = f"Lines that blocked the loop for {threshold_ms:g} ms or more"
        return "\n".join([title, *map(str, lines[:limit])])

    def add(self, stall: Stall) -> None:
        with self._lock:
            self.count += 1
            self._stalls.append(stall)
            entry = self._entry(stall)
            longest = max(entry.line.longest, stall, key=lambda each: each.duration_ms)
            total_ms = entry.line.total_ms + stall.duration_ms
            entry.line = BlockingLine(entry.line.count + 1, total_ms, longest)

    def announcement(self, stall: Stall) -> str | None:
        """Return the text to show for a stall, or None if its line was shown a moment ago."""
        with self._lock:
            entry, now = self._entry(stall), time.monotonic()
            if now - entry.logged_at < QUIET_SECONDS:
                entry.unlogged += 1
                return None
            skipped, entry.unlogged, entry.logged_at = entry.unlogged, 0, now
        note = f"\n  and {skipped} more at this line since its last report" if skipped else ""
        return stall.format() + note

    def log(self, stall: Stall) -> None:
        if (text := self.announcement(stall)) is not None:
            logger.warning("%s", text, extra={"stall": stall})

    def _entry(self, stall: Stall) -> _Entry:
        key = (stall.filename, stall.lineno) if stall.filename else stall.callback
        if key not in self._entries:
            if len(self._entries) == KEPT_LINES:
                del self._entries[min(self._entries, key=lambda k: self._entries[k].line.total_ms)]
            self._entries[key] = _Entry(BlockingLine(0, 0.0, stall))
        return self._entries[key]
