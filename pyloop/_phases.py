"""The names of the loop's phases and queues, in the order of the core's enums."""

import enum

from pyloop import _core


class Phase(enum.StrEnum):
    """A part of one iteration. MAIN is the main script, which comes before the first."""

    MAIN = "main"
    TIMERS = "timers"
    PENDING = "pending"
    IDLE = "idle"
    PREPARE = "prepare"
    POLL = "poll"
    CHECK = "check"
    CLOSE = "close"


class Queue(enum.StrEnum):
    """Where a callback came from."""

    MAIN = "main"
    READY = "ready"
    IO = "io"
    POOL = "pool"
    TIMER = "timer"
    TIMEOUT = "timeout"
    INTERVAL = "interval"
    IMMEDIATE = "immediate"
    TICK = "tick"
    MICROTASK = "microtask"
    PENDING = "pending"
    CLOSE = "close"


PHASES = tuple(Phase)
QUEUES = tuple(Queue)


def current_phase() -> Phase:
    """Return the running loop's phase. A tick or microtask is in the phase that it follows."""
    return PHASES[_core.running_loop("current_phase")._phase]
