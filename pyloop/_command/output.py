"""Where the command's own results go, whatever the program does to its process."""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path


def say(text: str) -> None:
    with suppress(OSError, ValueError):  # the program may have closed stderr
        print(text, file=sys.__stderr__, flush=True)


def writable(name: str | Path) -> Path:
    """An argument type: learn before the run that a file cannot be written, and leave no mark."""
    path = Path(name).absolute()  # the program may change directory
    is_new = not os.path.lexists(path)
    try:
        path.open("a").close()
        if is_new:
            path.unlink()
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return path
