"""The `pyloop` command."""

import argparse
import asyncio
import functools
import os
import runpy
import selectors
import sys
import types
import warnings
from collections.abc import Sequence

import pyloop
from pyloop.health import command as health
from pyloop.tracing._program import ProgramTrace
from pyloop.tracing._trace import DEFAULT_LIMIT, check_suffix


class _SelectorLoop(pyloop.Loop):
    """Stands in for asyncio's loop class, which programs such as uvicorn ask for by name."""

    def __init__(self, selector: selectors.BaseSelector | None = None) -> None:
        super().__init__()
        if selector is not None:
            selector.close()


def _make_default() -> None:
    for name in {"SelectorEventLoop", "EventLoop"}.intersection(dir(asyncio)):
        setattr(asyncio, name, _SelectorLoop)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        policy = asyncio.get_event_loop_policy()
    policy.new_event_loop = _SelectorLoop  # type: ignore[method-assign]


def _run_file(path: str) -> None:
    """As `python path`. Unlike runpy's, the module stays __main__ for work that outlives it."""
    if not os.path.isfile(path) or not path.endswith((".py", ".pyw")):
        runpy.run_path(path, run_name="__main__")
        return
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(path)
    with open(path, "rb") as file:
        code = compile(file.read(), module.__file__, "exec", dont_inherit=True)
    exec(code, vars(module))


def _run_module(name: str) -> None:
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    parser = argparse.ArgumentParser(prog="pyloop", description=pyloop.__doc__)
    run = parser.add_subparsers(required=True, dest="command").add_parser(
        "run",
        help="run a Python program on pyloop",
        description="Run a Python program on pyloop, and report what blocked the loop.",
        usage="%(prog)s [options] (PROGRAM | -m MODULE) [ARGUMENT ...]",
    )
    run.add_argument("--trace", metavar="FILE", help="save a trace, as .json or .html, at the end")
    run.add_argument(
        "--limit",
        type=int,
        default=DEFAULT_LIMIT,
        metavar="N",
        help="the most entries that a thread's trace keeps (default: %(default)s)",
    )
    run.add_argument(
        "--script",
        action="store_true",
        help="run the top level inside the loop, as Node runs a script",
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, by name")
    run.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    health.add_arguments(run)
    return parser, run


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. The program's exit status and exceptions pass through."""
    parser, run = _parsers()
    options = parser.parse_args(arguments)
    argv = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not argv:
        run.error("a program is required")
    if not options.is_module and not os.path.exists(argv[0]):
        run.error(f"no such file: {argv[0]}")
    if options.limit < 1:
        run.error(f"--limit must be at least 1, not {options.limit}")
    if options.trace is not None:
        try:
            path = check_suffix(options.trace)
            path.open("a").close()  # better to learn now than after the run
        except (OSError, ValueError) as error:
            run.error(f"--trace: {error}")
        ProgramTrace(path, options.limit).start()

    _make_default()
    sys.argv = argv
    if not sys.flags.safe_path:
        sys.path[0] = (
            os.getcwd() if options.is_module else os.path.dirname(os.path.realpath(argv[0]))
        )
    program = functools.partial(_run_module if options.is_module else _run_file, argv[0])
    if options.script:
        program = functools.partial(pyloop.run_script, program)
    sys.exit(health.run(options, program))


if __name__ == "__main__":
    main()
