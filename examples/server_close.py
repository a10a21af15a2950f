"""Asking for a close and being closed are separate moments.

A server's `close` event is a tick, so it comes before an immediate. It is a socket's that waits
for the close phase: see refused_connection.py.
"""

import pyloop


def main() -> None:
    def on_listening() -> None:
        print("listening")
        server.close()
        print("close() returned")
        pyloop.set_immediate(print, "immediate")

    server = pyloop.net.create_server()
    server.on("close", lambda: print("close event"))
    server.listen(0, "127.0.0.1", callback=on_listening)


if __name__ == "__main__":
    pyloop.run_script(main)
