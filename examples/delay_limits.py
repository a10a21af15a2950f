"""A delay outside 1 to 2**31 - 1 ms becomes 1 ms, so a 30-day reminder fires at once.

The odd ones warn. For a long wait, use asyncio's loop.call_later(), which has no such limit.
"""

import time

import pyloop

DAY_MS = 24 * 60 * 60 * 1000


def chain(left: int, began: float) -> None:
    if left > 0:
        pyloop.set_timeout(chain, 0, left - 1, began)
    else:
        print(f"100 timeouts of 0, one after another: {(time.monotonic() - began) * 1000:.0f} ms")


def main() -> None:
    pyloop.set_timeout(print, 0, "zero")
    pyloop.set_timeout(print, -5, "negative")
    pyloop.set_timeout(lambda: print("omitted"))
    pyloop.set_timeout(print, 2**31 - 1, "the longest, nearly 25 days").unref()
    pyloop.set_timeout(print, 30 * DAY_MS, "30 days")
    chain(100, time.monotonic())


if __name__ == "__main__":
    pyloop.run_script(main)
