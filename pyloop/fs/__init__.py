"""Files, on the thread pool.

Each function calls `callback(error, result)` in the poll phase or, without one, returns a Promise.
"""

from pyloop.fs._calls import (
    append_file,
    mkdir,
    read_file,
    readdir,
    rename,
    rmdir,
    stat,
    unlink,
    write_file,
)

__all__ = [
    "append_file",
    "mkdir",
    "read_file",
    "readdir",
    "rename",
    "rmdir",
    "stat",
    "unlink",
    "write_file",
]
