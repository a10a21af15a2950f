"""Exercise: in what order are the numbers printed, and which of them race?

Each line names its phase, so the output is the answer. 1, 12, 11 and 10 always come first. 4 comes
straight after 2, and 6 after 5; 3 follows both; 7 precedes 9, and 9 precedes 8. The rest is a race:
2 against 5, and the file read against everything from 2 to 6.
"""

import pyloop


def show(number: int) -> None:
    print(number, pyloop.current_phase())


def on_timeout() -> None:
    show(2)
    pyloop.set_immediate(show, 3)
    pyloop.next_tick(show, 4)


def on_immediate() -> None:
    show(5)
    pyloop.next_tick(show, 6)


def on_read(error: OSError | None, data: bytes) -> None:
    show(7)
    pyloop.set_timeout(show, 0, 8)
    pyloop.set_immediate(show, 9)


def main() -> None:
    show(1)
    pyloop.set_timeout(on_timeout, 0)
    pyloop.set_immediate(on_immediate)
    pyloop.fs.read_file(__file__, callback=on_read)
    pyloop.Promise.resolve(10).then(show)
    pyloop.next_tick(show, 11)
    show(12)


if __name__ == "__main__":
    pyloop.run_script(main)
