"""A delay is a minimum. A timer cannot fire while other code holds the thread."""

import time

import pyloop


def main() -> None:
    began = time.monotonic()

    def report(event: str) -> None:
        print(f"{event} after {(time.monotonic() - began) * 1000:.0f} ms")

    pyloop.set_timeout(report, 100, "the 100 ms timer fired")
    time.sleep(0.3)
    report("the script let go")


if __name__ == "__main__":
    pyloop.run_script(main)
