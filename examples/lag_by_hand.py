"""Measuring the loop's lag with nothing but an interval, which is unreferenced so that it lets the
program end. docs/health.md has the precise tools."""

import time

import pyloop


def watch_lag(period_ms: float = 100, threshold_ms: float = 50) -> pyloop.Timeout:
    last = time.monotonic()

    def sample() -> None:
        nonlocal last
        previous, last = last, time.monotonic()
        lag_ms = (last - previous) * 1000 - period_ms
        if lag_ms > threshold_ms:
            print(f"the loop was {lag_ms:.0f} ms late")

    return pyloop.set_interval(sample, period_ms).unref()


def block() -> None:
    time.sleep(0.3)
    pyloop.set_timeout(print, 10, "done")


def main() -> None:
    watch_lag()
    pyloop.set_timeout(block, 150)


if __name__ == "__main__":
    pyloop.run_script(main)
