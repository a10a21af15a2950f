"""Measuring delay by hand: an unreferenced interval notes how late it fires."""

import time

import pyloop

PERIOD_MS = 50
TOO_LATE_MS = 50


def start_probe() -> pyloop.Timeout:
    previous = time.monotonic()

    def check() -> None:
        nonlocal previous
        now = time.monotonic()
        late_ms, previous = (now - previous) * 1000 - PERIOD_MS, now
        if late_ms > TOO_LATE_MS:
            print(f"the loop was {late_ms:.0f} ms late")

    return pyloop.set_interval(check, PERIOD_MS).unref()


def main() -> None:
    start_probe()
    pyloop.set_timeout(time.sleep, 60, 0.2)
    pyloop.set_timeout(pyloop.set_timeout, 300, print, PERIOD_MS, "done")


pyloop.run_script(main)
