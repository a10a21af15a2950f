"""usage: python -m compat.check_build PYTHON LIBUV

Fail unless pyloop runs on those versions and, on a free-threaded Python, leaves the GIL off.
"""

import asyncio
import ctypes
import sys

import pyloop
from pyloop import _core


def main(python: str, libuv: str) -> None:
    pyloop.run(asyncio.to_thread(int))
    version_string = ctypes.CDLL(_core.__file__).uv_version_string
    version_string.restype = ctypes.c_char_p
    loaded = version_string().decode()
    gil_is_off = sys.version_info >= (3, 13) and not sys._is_gil_enabled()
    print(f"Python {sys.version.split()[0]}, libuv {loaded}, GIL {'off' if gil_is_off else 'on'}")
    running = "{}.{}{}".format(*sys.version_info[:2], "t" if gil_is_off else "")
    if running != python or not loaded.startswith(f"{libuv}."):
        sys.exit(f"Expected Python {python} and libuv {libuv}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
