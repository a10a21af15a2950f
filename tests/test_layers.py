"""The package's imports point downward, wherever in a file they stand."""

import ast
import graphlib
import re

from support import ROOT

# From the bottom up. A part imports from the rows before its own, and from itself.
LAYERS = [
    "_core _callables _data _directories _ipython _periods _words",
    "_asyncio _async_function _display _observers _phases _pool _sources",
    "_loop _nesting _resources",
    "_policy _virtual",
    "_run",
    "crypto dns health stream tracing",
    "fs net testing zlib",
    "_command _pytest_plugin gunicorn notebook",
    "pyloop",  # its own __init__.py, which gathers the public names
    "__main__ pytest_pyloop",
]
LEVELS = {part: level for level, row in enumerate(LAYERS) for part in row.split()}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in [*ROOT.glob("pyloop/**/*.py"), ROOT / "pytest_pyloop.py"]
}
MODULES = {*TREES, "pyloop._core"}


def part_of(module):
    return module.removeprefix("pyloop.").partition(".")[0]


def imports_of(module):
    """The modules of ours that it imports: at the top, in a function or for a type checker."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found.update(name if name in MODULES else node.module for name in names)
    return found & MODULES


def test_every_part_has_a_layer():
    assert set(map(part_of, MODULES)) == set(LEVELS)


def test_parts_import_only_from_lower_layers():
    assert [
        f"{module} imports {target}"
        for module in TREES
        for target in imports_of(module)
        if part_of(target) != part_of(module) and LEVELS[part_of(target)] >= LEVELS[part_of(module)]
    ] == []


def test_no_modules_import_each_other():
    graph = {module: imports_of(module) for module in TREES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES


def test_asyncios_private_names_stay_in_one_package():
    assert [
        f"{module}:{node.lineno}"
        for module, tree in TREES.items()
        if part_of(module) != "_asyncio"
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute | ast.ImportFrom)
        and re.match(r"(from )?asyncio\b.*[. ]_[a-z]", ast.unparse(node))
    ] == []
