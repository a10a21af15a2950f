"""A tick that queues itself again keeps the loop from turning; an immediate does not.

usage: starvation.py [ROUNDS]. Give it a huge number and the first timer never fires: pyloop logs a
warning after a second, and Ctrl-C ends it.
"""

import sys
from collections.abc import Callable

import pyloop
from pyloop import Promise


def spin(name: str, defer: Callable[[Callable[[], None]], object], rounds: int) -> Promise[None]:
    promise, resolve, _ = Promise.with_resolvers()
    left = rounds

    def again() -> None:
        nonlocal left
        left -= 1
        if left > 0 and promise.state == "pending":
            defer(again)

    def on_timeout() -> None:
        print(f"{name}: the timer fired after {rounds - left} of {rounds} rounds")
        resolve()

    pyloop.set_timeout(on_timeout, 5)
    again()
    return promise


@pyloop.async_function
async def main(rounds: int) -> None:
    await spin("ticks", pyloop.next_tick, rounds)
    await spin("immediates", pyloop.set_immediate, rounds)


if __name__ == "__main__":
    pyloop.run_script(main, int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
