"""The %%pyloop cell magic."""

import argparse
import ast
import keyword
import shlex
from collections.abc import Callable
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from pyloop._nesting import own_thread
from pyloop._run import run_script
from pyloop.notebook._cell import as_script, marking_prints
from pyloop.testing import Exploration, explore
from pyloop.tracing import DEFAULT_LIMIT, Trace, trace

_SEARCH_OPTIONS = ("max_lag_ms", "max_runs", "seed")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%%pyloop: {message}\n{self.format_usage()}")


def _parser() -> _Parser:
    parser = _Parser(
        prog="%%pyloop",
        description="Run the cell as a main script, with each print as a mark, and show its trace.",
        add_help=False,
    )
    parser.add_argument("name", nargs="?", help="a variable to hold the trace or the exploration")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--virtual-time", action="store_true", help="jump the clock over every wait")
    mode.add_argument("--explore", action="store_true", help="show every order that timing allows")
    mode.add_argument("--replay", metavar="TOKEN", help="trace one order of an exploration")
    parser.add_argument("--max-lag-ms", type=float, help="as for explore()")
    parser.add_argument("--max-runs", type=int, help="as for explore()")
    parser.add_argument("--seed", type=int, help="as for explore()")
    parser.add_argument("--limit", type=int, default=DEFAULT_LIMIT, help="as for trace()")
    return parser


def _options(line: str) -> tuple[argparse.Namespace, dict[str, Any]]:
    """Return the options, and those of them that go to explore()."""
    parser = _parser()
    options = parser.parse_args(shlex.split(line, comments=True))
    if options.name is not None and (
        not options.name.isidentifier() or keyword.iskeyword(options.name)
    ):
        parser.error(f"{options.name!r} cannot be the name of a variable")
    search = {name: value for name in _SEARCH_OPTIONS if (value := vars(options)[name]) is not None}
    if search and not options.explore:
        parser.error(f"--{min(search).replace('_', '-')} needs --explore")
    if options.explore and options.limit != DEFAULT_LIMIT:
        parser.error("--limit does not apply to --explore")
    return options, search


def _compile(shell: Any, cell: str) -> Callable[[], None]:
    """Compile the cell under IPython's name for it, with the editor's line numbers."""
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "# %%pyloop\n" + "\n" * blank_lines + shell.transform_cell(cell)
    number = len(shell.history_manager.input_hist_raw) - 1
    filename = shell.compile.cache(source, number)
    flags = shell.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    code = compile(source, filename, "exec", flags, dont_inherit=True)
    return as_script(code, shell.user_global_ns, shell.user_ns)


def register(shell: Any) -> None:
    def pyloop(line: str, cell: str) -> Trace | Exploration:
        options, search = _options(line)
        script = _compile(shell, cell)
        names = shell.user_ns if options.name else {}
        with own_thread("run_script"), marking_prints(echo=not options.explore):
            if options.explore:
                names[options.name] = result = explore(script, **search)
                return result
            names[options.name] = recording = trace(limit=options.limit)
            try:
                with recording:
                    if options.replay is None:
                        run_script(script, virtual_time=options.virtual_time)
                    else:
                        explore(script, replay=options.replay)
            except Exception:
                display(recording)  # type: ignore[no-untyped-call]
                raise
            return recording

    pyloop.__doc__ = _parser().format_help()
    shell.register_magic_function(pyloop, "cell")
