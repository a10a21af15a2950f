"""Running a coroutine or a Node-style script from start to end."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from contextlib import closing
from typing import Any, TypeVar, TypeVarTuple

from pyloop import _core
from pyloop._asyncio.runs import shut_down
from pyloop._callables import check_callable
from pyloop._loop import Loop
from pyloop._nesting import own_thread

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


def _loop_factory(virtual_time: bool) -> Callable[[], Loop]:
    if not virtual_time:
        return Loop
    from pyloop._virtual.loop import new_virtual_loop  # only tests pay for loading it

    return new_virtual_loop


def run(
    coro: Coroutine[Any, Any, T], *, debug: bool | None = None, virtual_time: bool = False
) -> T:
    """Run a coroutine on a new pyloop, as asyncio.run() does, and return its result.

    The run ends with the coroutine; Node-style timers that are still waiting are dropped. With
    `virtual_time`, the clock starts at 0 and jumps to the next timer whenever nothing can run.
    """
    with own_thread("run"):
        return run_on(_loop_factory(virtual_time), coro, debug)


def run_on(factory: Callable[[], Loop], coro: Coroutine[Any, Any, T], debug: bool | None) -> T:
    """The body of run(), for a caller that owns the thread."""
    with asyncio.Runner(debug=debug, loop_factory=factory) as runner:
        asyncio.set_event_loop(runner.get_loop())
        return runner.run(coro)


def run_script(function: Callable[[*Ts], T], /, *args: *Ts, virtual_time: bool = False) -> T:
    """Call `function(*args)` as Node's main script, then turn until nothing referenced is left.

    Returns the function's result. An exception that no exception handler takes ends the run and
    is raised from here. `virtual_time` is as for run().
    """
    if inspect.iscoroutinefunction(function) or inspect.iscoroutine(function):
        raise TypeError("run_script() takes a plain function; use pyloop.run() for a coroutine")
    check_callable("run_script", function)
    with own_thread("run_script"):
        return run_script_on(_loop_factory(virtual_time), function, *args)


def run_script_on(factory: Callable[[], Loop], function: Callable[[*Ts], T], *args: *Ts) -> T:
    """The body of run_script(), for a caller that owns the thread."""
    results: list[T] = []

    def script() -> None:
        results.append(loop._call_main(contextvars.copy_context(), function, *args))
        loop._turn(True)
        while loop._before_exit and not loop._stopping:
            for listener in list(loop._before_exit):
                listener()
            if not loop._turn(True):
                break

    with closing(factory()) as loop:
        asyncio.set_event_loop(loop)
        try:
            loop._script = script
            loop.run_forever()
        finally:
            loop._script = None
            _wind_down(loop)
    return results[0]


def _wind_down(loop: Loop) -> None:
    """Let tasks and generators clean up, without running any more of the script."""
    if asyncio.all_tasks(loop) or loop._needs_shutdown():
        loop._drop_node_work()
        _core.drop_pool_jobs(loop)
        shut_down(loop)


def on_before_exit(callback: Callable[[*Ts], object], /, *args: *Ts) -> None:
    """Call `callback(*args)` each time run_script() has nothing referenced left.

    The script goes on if it schedules referenced work; ticks and microtasks do not count.
    """
    check_callable("on_before_exit", callback)
    loop = _core.running_loop("on_before_exit")
    context = contextvars.copy_context()
    loop._before_exit.append(lambda: loop._call_main(context, callback, *args))
