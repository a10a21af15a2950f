"""File operations that take one trip to the thread pool."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, overload

from pyloop import _core
from pyloop._data import Data, check_encoding, to_bytes
from pyloop._pool import Callback, Job, Outcome
from pyloop.fs._files import Flag, Path, checked, open_for_writing, write_all, write_flags


@overload
def read_file(
    path: Path, *, encoding: None = None, callback: Callback = None
) -> Outcome[bytes]: ...
@overload
def read_file(path: Path, *, encoding: str, callback: Callback = None) -> Outcome[str]: ...
def read_file(path: Path, *, encoding: str | None = None, callback: Callback = None) -> Any:
    """Read a whole file as bytes or, given an encoding, as text with its line ends unchanged."""
    if encoding is None:
        return _core.pool_read_file(read_file, callback, None, path)
    check_encoding(encoding)
    return _core.pool_read_file(read_file, callback, partial(str, encoding=encoding), path)


def _append_marked(path: Path, content: bytes, mark: bytes, flags: int, mode: int) -> None:
    try:
        with open_for_writing(path, flags, mode) as file:
            write_all(file, content.removeprefix(mark), mark)
    except OSError as error:
        error.filename = path
        raise


def _write(
    public: Callable[..., object],
    callback: Callback,
    path: Path,
    data: Data,
    encoding: str,
    flags: int,
    mode: int,
) -> Outcome[None]:
    content = to_bytes(data, encoding)
    if flags & os.O_APPEND and isinstance(data, str) and (mark := "".encode(encoding)):
        args = checked(path), content, mark, flags, mode
        return Job.FILE.submit(public, callback, _append_marked, *args)
    return _core.pool_write_file(public, callback, None, path, content, flags, mode)


def write_file(
    path: Path,
    data: Data,
    *,
    encoding: str = "utf-8",
    flag: Flag = "w",
    mode: int = 0o666,
    callback: Callback = None,
) -> Outcome[None]:
    """Create or replace a file. The flag "wx" fails if it exists; `mode` is for a new one."""
    return _write(write_file, callback, path, data, encoding, write_flags(flag), mode)


def append_file(
    path: Path, data: Data, *, encoding: str = "utf-8", mode: int = 0o666, callback: Callback = None
) -> Outcome[None]:
    """Add to the end of a file, which is created if need be."""
    return _write(append_file, callback, path, data, encoding, write_flags("a"), mode)


def _stat_result(fields: Any) -> os.stat_result:
    return os.stat_result(*fields)


def stat(
    path: Path, *, follow_symlinks: bool = True, callback: Callback = None
) -> Outcome[os.stat_result]:
    """Describe a file, as os.stat() does."""
    return _core.pool_stat(stat, callback, _stat_result, path, follow_symlinks)


def _sorted_names(path: Any) -> list[Any]:
    return sorted(os.listdir(path))


@overload
def readdir(path: str | os.PathLike[str], *, callback: Callback = None) -> Outcome[list[str]]: ...
@overload
def readdir(
    path: bytes | os.PathLike[bytes], *, callback: Callback = None
) -> Outcome[list[bytes]]: ...
def readdir(path: Path, *, callback: Callback = None) -> Any:
    """List the names in a directory, sorted. They are bytes if the path is."""
    return Job.FILE.submit(readdir, callback, _sorted_names, checked(path))


def mkdir(
    path: Path, *, mode: int = 0o777, recursive: bool = False, callback: Callback = None
) -> Outcome[None]:
    """Make a directory. With `recursive`, make its parents too, and accept one that exists."""
    if recursive:
        return Job.FILE.submit(mkdir, callback, os.makedirs, checked(path), mode, True)
    return Job.FILE.submit(mkdir, callback, os.mkdir, checked(path), mode)


def rename(source: Path, target: Path, *, callback: Callback = None) -> Outcome[None]:
    """Move a file or directory, replacing a file at the target."""
    return Job.FILE.submit(rename, callback, os.rename, checked(source), checked(target))


def unlink(path: Path, *, callback: Callback = None) -> Outcome[None]:
    """Remove a file."""
    return Job.FILE.submit(unlink, callback, os.unlink, checked(path))


def rmdir(path: Path, *, callback: Callback = None) -> Outcome[None]:
    """Remove an empty directory."""
    return Job.FILE.submit(rmdir, callback, os.rmdir, checked(path))
