"""An interval whose callback outlasts it drops the runs that it missed, and never catches up."""

import time

import pyloop


def main() -> None:
    starts: list[float] = []

    def beat() -> None:
        starts.append(time.monotonic())
        if len(starts) > 1:
            print(f"gap: {(starts[-1] - starts[-2]) * 1000:.0f} ms")
        if len(starts) <= 2:
            time.sleep(0.125)
        elif len(starts) == 5:
            pyloop.clear_interval(interval)

    interval = pyloop.set_interval(beat, 50)


if __name__ == "__main__":
    pyloop.run_script(main)
