"""Predict the order of the eight letters, then run it."""

import pyloop
from pyloop import Promise


def first_timeout() -> None:
    print("B")
    pyloop.next_tick(print, "C")
    Promise.resolve("D").then(print)


def main() -> None:
    print("A")
    pyloop.set_timeout(first_timeout, 0)
    pyloop.set_timeout(print, 0, "E")
    pyloop.next_tick(print, "F")
    Promise.resolve("G").then(print)
    print("H")


if __name__ == "__main__":
    pyloop.run_script(main)
