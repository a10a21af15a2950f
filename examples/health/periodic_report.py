"""A monitor to leave on: it prints each period's p99 and maximum, then starts afresh."""

import time

import pyloop

PERIOD_MS = 200  # a server would take several seconds


def start_reporting() -> None:
    delay = pyloop.monitor_event_loop_delay(resolution_ms=10)
    delay.enable()

    def report() -> None:
        period = delay.take()
        print(
            f"loop delay: p99 {period.percentile(99) / 1e6:.2f} ms, max {period.max / 1e6:.2f} ms"
        )

    pyloop.set_interval(report, PERIOD_MS).unref()


def main() -> None:
    start_reporting()
    pyloop.set_timeout(time.sleep, 250, 0.1)
    pyloop.set_timeout(lambda: None, 650)


pyloop.run_script(main)
