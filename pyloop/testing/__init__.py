"""Tools for testing asynchronous code."""

from pyloop.testing._deadlock import DeadlockError
from pyloop.testing._virtual import advance, new_virtual_loop, real_time, settle, spend

__all__ = [
    "DeadlockError",
    "advance",
    "new_virtual_loop",
    "real_time",
    "settle",
    "spend",
]
