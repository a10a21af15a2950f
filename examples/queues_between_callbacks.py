"""Ticks run after every callback, even between two timers of one phase."""

import pyloop


def on_timeout(name: str) -> None:
    print(f"{name} timeout")
    pyloop.next_tick(print, f"tick of the {name}")


def main() -> None:
    pyloop.set_timeout(on_timeout, 0, "first")
    pyloop.set_timeout(on_timeout, 0, "second")


if __name__ == "__main__":
    pyloop.run_script(main)
