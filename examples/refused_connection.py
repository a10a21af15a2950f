"""A refused connection is often said to arrive in the pending phase. On Linux it comes in poll."""

import socket

import pyloop


def main() -> None:
    reserved = socket.socket()  # bound but not listening, so that connecting is refused
    reserved.bind(("127.0.0.1", 0))

    def on_error(error: OSError) -> None:
        print(f"{type(error).__name__} in the {pyloop.current_phase()} phase")
        reserved.close()

    client = pyloop.net.connect(reserved.getsockname()[1], "127.0.0.1")
    client.on("error", on_error)
    client.on("close", lambda had_error: print(f"closed in the {pyloop.current_phase()} phase"))


if __name__ == "__main__":
    pyloop.run_script(main)
