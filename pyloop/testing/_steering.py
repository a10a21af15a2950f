"""The calls that steer a virtual clock."""

import asyncio
from contextlib import AbstractContextManager, nullcontext
from numbers import Real

from pyloop._asyncio.runs import any_running_loop
from pyloop._virtual.clock import END_OF_TIME, VirtualClock
from pyloop._virtual.loop import VirtualLoop


def _running_clock(function: str) -> VirtualClock:
    loop = any_running_loop()
    if not isinstance(loop, VirtualLoop):
        raise RuntimeError(
            f"{function}() needs a running loop on virtual time: pass virtual_time=True to "
            "pyloop.run() or pyloop.run_script()"
        )
    return loop._clock


def _check_duration(function: str, seconds: float) -> None:
    if not isinstance(seconds, int | float | Real):
        raise TypeError(f"{function}() needs a number of seconds, not {seconds!r}")
    if not 0 <= seconds < END_OF_TIME:
        raise ValueError(f"{function}() needs from 0 seconds to 146 years, not {seconds!r}")


async def settle() -> None:
    """Wait until nothing more can run at the present time. The clock does not jump meanwhile.

    Timers that are already due run first. Threads and processes are not waited for.
    """
    clock = _running_clock("settle")
    settled = clock.loop.create_future()
    clock.settlers.append(settled)
    await settled


async def advance(seconds: float) -> None:
    """Let `seconds` pass, with each timer running at its own time, and then settle()."""
    _running_clock("advance")
    _check_duration("advance", seconds)
    await asyncio.sleep(seconds)
    await settle()


def spend(seconds: float) -> None:
    """Move the clock at once, as if the calling callback had computed for `seconds`."""
    clock = _running_clock("spend")
    _check_duration("spend", seconds)
    clock.spend(round(seconds * 1e9))


def real_time(loop: asyncio.AbstractEventLoop | None = None) -> AbstractContextManager[None]:
    """Return a context in which the virtual clock runs at real speed and never jumps.

    `loop` is the running one by default; any thread may name another. On a loop with a real clock
    this does nothing.
    """
    if loop is None and (loop := any_running_loop()) is None:
        raise RuntimeError("real_time() needs a running loop, or from another thread the loop")
    if not isinstance(loop, asyncio.AbstractEventLoop):
        raise TypeError(f"real_time() takes an event loop, not {loop!r}")
    return loop._clock.real_time() if isinstance(loop, VirtualLoop) else nullcontext()
