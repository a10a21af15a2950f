"""From an I/O callback an immediate always beats a timeout, because check follows poll."""

import pyloop


def show(event: str) -> None:
    print(f"{pyloop.current_phase()}: {event}")


def on_read(error: OSError | None, data: bytes) -> None:
    show("file read")
    pyloop.set_timeout(show, 0, "timeout")
    pyloop.set_immediate(show, "immediate")


def main() -> None:
    pyloop.fs.read_file(__file__, callback=on_read)


if __name__ == "__main__":
    pyloop.run_script(main)
