"""The `pyloop` command."""

import argparse
import functools
import os
import threading
from collections.abc import Sequence

import pyloop
from pyloop._command import health, launch, trace
from pyloop._command.default_loop import make_default


def _parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    parser = argparse.ArgumentParser(prog="pyloop", description=pyloop.__doc__)
    run = parser.add_subparsers(required=True, dest="command").add_parser(
        "run",
        help="run a Python program on pyloop",
        description="Run a Python program on pyloop, and report what blocked the loop.",
        usage="%(prog)s [options] (PROGRAM | -m MODULE) [ARGUMENT ...]",
    )
    run.add_argument(
        "--script",
        action="store_true",
        help="run the top level inside the loop, as Node runs a script",
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, by name")
    run.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    trace.add_arguments(run)
    health.add_arguments(run)
    return parser, run


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. The program's exit status and exceptions pass through."""
    parser, run = _parsers()
    options = parser.parse_args(arguments)
    argv = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not argv:
        run.error("a program is required")
    if not options.is_module and argv[0] != launch.STDIN and not os.path.exists(argv[0]):
        run.error(f"no such file: {argv[0]}")
    if options.limit < 1:
        run.error(f"--limit must be at least 1, not {options.limit}")

    trace.start(options)
    make_default()
    program = functools.partial(launch.run_module if options.is_module else launch.run_path, argv)
    if options.script:
        program = functools.partial(pyloop.run_script, program)
    report = health.start(options)
    try:
        failure = launch.failure_of(program)
        # The program is not over until its threads are. This is the interpreter's own next step.
        threading._shutdown()  # type: ignore[attr-defined]
    finally:
        status = report()
    raise SystemExit(status) if failure is None else failure


if __name__ == "__main__":
    main()
