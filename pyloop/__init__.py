"""Node's event loop for Python: a drop-in asyncio loop that shows what it is doing."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from pyloop._core import (
    Immediate,
    Timeout,
    TimeoutNaNWarning,
    TimeoutNegativeWarning,
    TimeoutOverflowWarning,
    clear_immediate,
    clear_interval,
    clear_timeout,
    next_tick,
    queue_microtask,
    set_immediate,
    set_interval,
    set_timeout,
)
from pyloop._loop import Loop, new_event_loop
from pyloop._phases import Phase, current_phase
from pyloop._resources import active_resources
from pyloop._run import on_before_exit, run, run_script

# Everything else loads on first use, which keeps `import pyloop` quick.
_SUBMODULES = {"crypto", "dns", "fs", "gunicorn", "net", "stream", "testing", "zlib"}
_HOMES = {
    "_policy": "EventLoopPolicy install",
    "_promise": "Promise async_function AggregateError RejectionError Settled Resolvers",
    "_pool": "queue_work thread_pool_stats ThreadPoolStats",
    "health": "monitor_event_loop_delay event_loop_utilization loop_stats watch cooperative",
    "tracing": "trace mark",
    "notebook": "load_ipython_extension",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import_module(f"pyloop.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(_import_module(f"pyloop.{home}"), name)
                return value
        raise AttributeError(f"module 'pyloop' has no attribute {name!r}")


__all__ = [
    "Immediate",
    "Loop",
    "Phase",
    "Timeout",
    "TimeoutNaNWarning",
    "TimeoutNegativeWarning",
    "TimeoutOverflowWarning",
    "active_resources",
    "clear_immediate",
    "clear_interval",
    "clear_timeout",
    "current_phase",
    "new_event_loop",
    "next_tick",
    "on_before_exit",
    "queue_microtask",
    "run",
    "run_script",
    "set_immediate",
    "set_interval",
    "set_timeout",
]
