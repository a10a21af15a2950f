"""Which comes first, a timeout of 0 or an immediate? It depends on where they are set.

From an I/O callback or a timeout, check is reached before timers, and the immediate wins. From the
main script or an immediate it is a race: the timeout wins if its millisecond has passed.
"""

from collections.abc import Callable

import pyloop
from pyloop import Promise


def contest(begin: Callable[[Callable[..., None]], object]) -> Promise[list[str]]:
    promise, resolve, _ = Promise.with_resolvers()
    order: list[str] = []

    def arrive(name: str) -> None:
        order.append(name)
        if len(order) == 2:
            resolve(order)

    def start(*_: object) -> None:
        pyloop.set_timeout(arrive, 0, "timeout")
        pyloop.set_immediate(arrive, "immediate")

    begin(start)
    return promise


@pyloop.async_function
async def main() -> None:
    print("main script:", *await contest(lambda start: start()))
    print("I/O callback:", *await contest(lambda start: pyloop.fs.stat(".", callback=start)))
    print("timeout:", *await contest(pyloop.set_timeout))
    print("immediate:", *await contest(pyloop.set_immediate))


if __name__ == "__main__":
    pyloop.run_script(main)
