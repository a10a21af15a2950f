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
from pyloop.fs._streams import ReadStream, WriteStream, create_read_stream, create_write_stream

__all__ = [
    "ReadStream",
    "WriteStream",
    "append_file",
    "create_read_stream",
    "create_write_stream",
    "mkdir",
    "read_file",
    "readdir",
    "rename",
    "rmdir",
    "stat",
    "unlink",
    "write_file",
]
