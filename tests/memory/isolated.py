"""Runs a check in an interpreter of its own, where a crash fails one test and not the session."""

from support import ROOT, python


def isolated(function, *args, env=()):
    """Call `function(*args)`, whose arguments are literals, in a new interpreter."""
    module = f"memory.{function.__module__.rpartition('.')[2]}"
    code = f"import {module}; {module}.{function.__name__}(*{args!r})"
    return python(code, env={"PYTHONPATH": f"{ROOT}:{ROOT}/tests", **dict(env)}, timeout=110)
