"""After the script come ticks, then microtasks, and only then the phases. The last two race."""

import pyloop


def main() -> None:
    print("script begins")
    pyloop.set_timeout(print, 0, "timeout")
    pyloop.set_immediate(print, "immediate")
    pyloop.Promise.resolve("promise").then(print)
    pyloop.next_tick(print, "tick")
    print("script ends")


if __name__ == "__main__":
    pyloop.run_script(main)
