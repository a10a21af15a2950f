"""A good use of next_tick: an event from a constructor waits until its caller can listen."""

from pyee import EventEmitter

import pyloop


class Inventory(EventEmitter):
    def __init__(self) -> None:
        super().__init__()
        self.emit("ready", "at once")  # nobody can be listening yet
        pyloop.next_tick(self.emit, "ready", "in a tick")


def main() -> None:
    Inventory().on("ready", lambda when: print("heard the event emitted", when))


if __name__ == "__main__":
    pyloop.run_script(main)
