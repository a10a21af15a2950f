"""Running a program in this interpreter as `python` would."""

import builtins
import importlib.util
import io
import os
import pkgutil
import runpy
import sys
import types
from collections.abc import Callable
from importlib import machinery
from typing import Any

STDIN = "-"


def _is_shadowed(name: str, directory: str) -> bool:
    loaded = getattr(sys.modules[name], "__spec__", None)
    if "." in name or loaded is None or not loaded.has_location:
        return False
    local = machinery.PathFinder.find_spec(name, [directory])
    return local is not None and local.has_location and local.origin != loaded.origin


def _search_first(directory: str, *, even_if_unsafe: bool = False) -> None:
    """Put the program's directory first on the path, and ahead of what this command imported."""
    if not sys.flags.safe_path:
        del sys.path[0]
    elif not even_if_unsafe:
        return
    sys.path.insert(0, directory)
    shadowed = {name for name in list(sys.modules) if _is_shadowed(name, directory)}
    for name in list(sys.modules):
        if name.partition(".")[0] in shadowed - {"__main__", "pyloop"}:
            del sys.modules[name]


def _new_main() -> dict[str, Any]:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __loader__=machinery.BuiltinImporter)
    if sys.version_info < (3, 14):
        module.__annotations__ = {}
    return vars(module)


def _name_file(names: dict[str, Any], filename: str) -> None:
    names["__file__"] = filename
    if sys.version_info < (3, 15):
        names["__cached__"] = None


def _run_source(source: bytes, filename: str, names: dict[str, Any]) -> None:
    code = compile(source, filename, "exec", dont_inherit=True)
    importlib.util.decode_source(source)  # compile() passes over bad bytes in comments
    exec(code, names)


def run_path(argv: list[str]) -> None:
    """As `python path ...`, for source, compiled code, a directory, a zip file or stdin."""
    sys.argv, names, path = argv, _new_main(), os.path.join(os.getcwd(), argv[0])
    if argv[0] == STDIN:
        _search_first("")
        _name_file(names, "<stdin>")
        _run_source(sys.stdin.buffer.read(), "<stdin>", names)
    elif pkgutil.get_importer(path) is not None:
        _search_first(os.getcwd() if argv[0] == "." else path, even_if_unsafe=True)
        runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
    else:
        _search_first(os.path.dirname(os.path.realpath(path)))
        _name_file(names, path)
        if path.endswith(".pyc"):
            loader = names["__loader__"] = machinery.SourcelessFileLoader("__main__", path)
            exec(loader.get_code("__main__") or "", names)
        else:
            names["__loader__"] = machinery.SourceFileLoader("__main__", path)
            with io.open_code(path) as file:
                source = file.read()
            _run_source(source, path, names)


def run_module(argv: list[str]) -> None:
    """As `python -m name ...`. Unlike runpy's public calls, this leaves the module as __main__."""
    sys.argv = ["-m", *argv[1:]]
    _new_main()
    _search_first(os.getcwd())
    runpy._run_module_as_main(argv[0])  # type: ignore[attr-defined]


def failure_of(program: Callable[[], object]) -> BaseException | None:
    """Call the program, and return what to raise for its exit status, if that is not 0.

    An uncaught exception is shown now, without this command's frames, and not again.
    """
    try:
        program()
    except SystemExit as request:
        is_success = request.code is None or (isinstance(request.code, int) and not request.code)
        return None if is_success else request
    except BaseException as error:
        failure = error
    else:
        return None
    traceback = link = failure.__traceback__
    while link is not None:
        if link.tb_frame.f_globals is globals():
            traceback = link.tb_next
        link = link.tb_next
    sys.excepthook(type(failure), failure.with_traceback(traceback), traceback)
    sys.excepthook = lambda *_: None
    return failure
