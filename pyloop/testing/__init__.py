"""Tools for testing asynchronous code: virtual time, and a search for races."""

from pyloop._virtual.deadlock import DeadlockError
from pyloop._virtual.loop import new_virtual_loop
from pyloop.testing._exploration import Exploration
from pyloop.testing._explore import explore
from pyloop.testing._explored_run import ReplayError
from pyloop.testing._steering import advance, real_time, settle, spend

__all__ = [
    "DeadlockError",
    "Exploration",
    "ReplayError",
    "advance",
    "explore",
    "new_virtual_loop",
    "real_time",
    "settle",
    "spend",
]
