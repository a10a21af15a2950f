"""Node's event loop for Python: a drop-in asyncio loop that shows what it is doing."""

import sys as _sys
from importlib import import_module as _import_module

try:
    _import_module("pyloop._core")
except ModuleNotFoundError as _error:
    if _error.name == "pyloop._core":
        _error.add_note(
            f"{__path__[0]} has no extension built for {_sys.implementation.cache_tag}. "
            "Run `pip install -e .` in the checkout, or leave it to use an installed pyloop."
        )
    raise

from pyloop._core import (
    AggregateError,
    Immediate,
    Promise,
    RejectionError,
    Resolvers,
    Settled,
    Timeout,
    TimeoutNaNWarning,
    TimeoutNegativeWarning,
    TimeoutOverflowWarning,
    clear_immediate,
    clear_interval,
    clear_timeout,
    mark,
    next_tick,
    queue_microtask,
    set_immediate,
    set_interval,
    set_timeout,
)

# Everything else loads on first use, which keeps `import pyloop` quick. Type checkers and editors
# read the first branch, and Python the second.
TYPE_CHECKING = False  # from Python 3.14, importing typing would take longer than all the rest
if TYPE_CHECKING:
    from pyloop import crypto as crypto
    from pyloop import dns as dns
    from pyloop import fs as fs
    from pyloop import gunicorn as gunicorn
    from pyloop import health as health
    from pyloop import net as net
    from pyloop import notebook as notebook
    from pyloop import stream as stream
    from pyloop import testing as testing
    from pyloop import tracing as tracing
    from pyloop import zlib as zlib
    from pyloop._async_function import async_function
    from pyloop._loop import Loop, new_event_loop
    from pyloop._phases import Phase, current_phase
    from pyloop._policy import EventLoopPolicy as EventLoopPolicy
    from pyloop._policy import install as install
    from pyloop._pool import ThreadPoolStats, queue_work, thread_pool_stats
    from pyloop._resources import active_resources
    from pyloop._run import on_before_exit, run, run_script
    from pyloop.health import (
        cooperative,
        event_loop_utilization,
        loop_stats,
        monitor_event_loop_delay,
        watch,
    )
    from pyloop.notebook import load_ipython_extension as load_ipython_extension
    from pyloop.tracing import trace
else:
    del TYPE_CHECKING

    _SUBMODULES = {
        "crypto",
        "dns",
        "fs",
        "gunicorn",
        "health",
        "net",
        "notebook",
        "stream",
        "testing",
        "tracing",
        "zlib",
    }
    _HOMES = {
        "Loop": "_loop",
        "new_event_loop": "_loop",
        "Phase": "_phases",
        "current_phase": "_phases",
        "EventLoopPolicy": "_policy",
        "install": "_policy",
        "ThreadPoolStats": "_pool",
        "queue_work": "_pool",
        "thread_pool_stats": "_pool",
        "async_function": "_async_function",
        "active_resources": "_resources",
        "on_before_exit": "_run",
        "run": "_run",
        "run_script": "_run",
        "cooperative": "health",
        "event_loop_utilization": "health",
        "loop_stats": "health",
        "monitor_event_loop_delay": "health",
        "watch": "health",
        "load_ipython_extension": "notebook",
        "trace": "tracing",
    }

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import_module(f"pyloop.{name}")
        if name in _HOMES:
            value = globals()[name] = getattr(_import_module(f"pyloop.{_HOMES[name]}"), name)
            return value
        raise AttributeError(f"module 'pyloop' has no attribute {name!r}")

    def __dir__() -> list[str]:
        # help() and mock fetch whatever is listed, and from Python 3.14 loading the policy warns.
        quiet = [name for name, home in _HOMES.items() if home != "_policy"]
        return list({*globals(), *_SUBMODULES, *(_HOMES if _sys.version_info < (3, 14) else quiet)})


# Not here: the policy, which can warn, and the submodules, which would hide `zlib` and `dns`.
__all__ = [
    "AggregateError",
    "Immediate",
    "Loop",
    "Phase",
    "Promise",
    "RejectionError",
    "Resolvers",
    "Settled",
    "ThreadPoolStats",
    "Timeout",
    "TimeoutNaNWarning",
    "TimeoutNegativeWarning",
    "TimeoutOverflowWarning",
    "active_resources",
    "async_function",
    "clear_immediate",
    "clear_interval",
    "clear_timeout",
    "cooperative",
    "current_phase",
    "event_loop_utilization",
    "loop_stats",
    "mark",
    "monitor_event_loop_delay",
    "new_event_loop",
    "next_tick",
    "on_before_exit",
    "queue_microtask",
    "queue_work",
    "run",
    "run_script",
    "set_immediate",
    "set_interval",
    "set_timeout",
    "thread_pool_stats",
    "trace",
    "watch",
]
