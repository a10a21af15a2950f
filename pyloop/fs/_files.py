"""Paths, flags and writes, for whole files and streams alike."""

import os
from io import FileIO
from typing import Any, Literal, TypeAlias

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Flag: TypeAlias = Literal["w", "wx", "a", "ax"]

_FLAGS = {"w": os.O_TRUNC, "wx": os.O_EXCL, "a": os.O_APPEND, "ax": os.O_APPEND | os.O_EXCL}


def write_flags(flag: Flag) -> int:
    if flag not in _FLAGS:
        raise ValueError(f"flag must be 'w', 'wx', 'a' or 'ax', not {flag!r}")
    return os.O_WRONLY | os.O_CREAT | _FLAGS[flag]


def checked(path: Path) -> Any:
    """Return the path as str or bytes, and raise now if the system would never take it."""
    name = os.fspath(path)
    if b"\0" in os.fsencode(name):
        raise ValueError("embedded null byte")
    return name


def open_for_writing(path: Path, flags: int, mode: int) -> FileIO:
    return FileIO(path, "w", opener=lambda name, _: os.open(name, flags, mode))


def write_all(file: FileIO, data: bytes, mark: bytes) -> None:
    """Write the data, after its byte-order mark if the file is empty, as open() does."""
    is_marked = mark and os.fstat(file.fileno()).st_size == 0
    left = memoryview(mark + data if is_marked else data)
    while left:
        left = left[file.write(left) :]
