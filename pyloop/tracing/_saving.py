"""Saving traces in the format that a file's name asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pyloop.tracing._contents import Track


def writer_for(path: Path) -> Callable[[Path, Sequence[Track]], None]:
    """Load the code for this path's format, and return its write()."""
    match path.suffix.lower():
        case ".json":
            from pyloop.tracing import _chrome

            return _chrome.write
        case ".html":
            from pyloop.tracing._stepper import page

            return page.write
    raise ValueError(f"a trace is saved as .json or .html, which {str(path)!r} is not")
