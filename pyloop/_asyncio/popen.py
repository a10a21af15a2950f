"""subprocess.Popen, with a shorter way from its arguments to a running child for the usual options.

Popen still checks the arguments, makes the pipes and is the object that users get.
"""

import os
import subprocess
import sys
from operator import itemgetter
from types import MethodType
from typing import Any

from pyloop import _core
from pyloop._asyncio.patches import is_original

_subprocess: Any = subprocess
_POPEN: Any = subprocess.Popen
_EXECUTE_CHILD = getattr(_POPEN, "_execute_child", None)
_FORK_EXEC = getattr(subprocess, "_fork_exec", None)
# fmt: off
_PARAMETERS = (
    "self", "args", "executable", "preexec_fn", "close_fds", "pass_fds", "cwd", "env",
    "startupinfo", "creationflags", "shell", "p2cread", "p2cwrite", "c2pread", "c2pwrite",
    "errread", "errwrite", "restore_signals", "gid", "gids", "uid", "umask", "start_new_session",
    "process_group",
)
# fmt: on
_USUAL = {
    "executable": None,
    "preexec_fn": None,
    "close_fds": True,
    "pass_fds": (),
    "restore_signals": True,
    "gid": None,
    "gids": None,
    "uid": None,
    "umask": -1,
    "process_group": -1,
}
_USUAL_VALUES = tuple(_USUAL.values())
_pick_usual = itemgetter(*(_PARAMETERS.index(name) - 1 for name in _USUAL))


def _is_known(function: Any) -> bool:
    """Whether this is the _execute_child() that ours was written to stand in for."""
    code = function.__code__ if is_original(function, "subprocess") else None
    return code is not None and code.co_varnames[: code.co_argcount] == _PARAMETERS


_IS_USABLE = _is_known(_EXECUTE_CHILD) and _core.can_spawn()


def _environment(variables: Any) -> tuple[bytes, ...]:
    pairs = [(os.fsencode(name), os.fsencode(value)) for name, value in variables.items()]
    if any(b"=" in name for name, _ in pairs):
        raise ValueError("illegal environment variable name")
    return tuple(map(b"=".join, pairs))


def _candidates(program: bytes, variables: Any) -> tuple[bytes, ...]:
    if b"/" in program:
        return (program,)
    folders = map(os.fsencode, os.get_exec_path(variables))
    return tuple([folder + b"/" + program if folder else program for folder in folders])


def _execute_child(process: Any, *values: Any) -> None:
    args, _, _, _, _, cwd, env, _, _, shell = values[:10]
    ends = values[10:16]
    streams = ends[0], ends[3], ends[5]
    is_usual = _pick_usual(values) == _USUAL_VALUES and isinstance(
        args, (str, bytes) if shell else tuple
    )
    # Standard descriptors might overwrite each other, and a negative one is Popen's to refuse.
    if not is_usual or any(fd <= 2 and fd != -1 for fd in streams):
        _POPEN._execute_child(process, *values)
        return
    args = ["/bin/sh", "-c", args] if shell else list(args)
    program = args[0]
    sys.audit("subprocess.Popen", program, args, cwd, env)
    environment = None if env is None else _environment(env)
    pid, error, step = _core.spawn(
        (program,)
        if type(program) is str and "/" in program
        else _candidates(os.fsencode(program), env),
        tuple(args),
        environment,
        cwd,
        streams,
        values[-2],
    )
    if error:
        raise OSError(error, os.strerror(error), *[(), (cwd,), (program,)][step])
    process.pid = pid
    process._child_created = True
    process._closed_child_pipe_fds = True
    for childs, ours in (ends[0], ends[1]), (ends[3], ends[2]), (ends[5], ends[4]):
        if ours != -1:
            os.close(childs)
    if hasattr(process, "_devnull"):
        os.close(process._devnull)


def is_usable() -> bool:
    """Whether popen() works here, and would skip nobody's patch."""
    return (
        _IS_USABLE
        and _subprocess.Popen is _POPEN
        and _POPEN._execute_child is _EXECUTE_CHILD
        and _subprocess._fork_exec is _FORK_EXEC
        and getattr(subprocess, "_USE_VFORK", True)
    )


def popen(args: object, options: dict[str, Any]) -> "subprocess.Popen[bytes]":
    """Return Popen(args, **options)."""
    process = _POPEN.__new__(_POPEN)
    process._execute_child = MethodType(_execute_child, process)
    try:
        process.__init__(args, **options)
    finally:
        del process._execute_child
    return process  # type: ignore[no-any-return]
