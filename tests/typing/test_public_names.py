"""The names in the manual are those that the package has, at run time and for a type checker."""

import importlib
import re
from pathlib import Path

import pytest
from support import ROOT, code_blocks, python

import pyloop

PROGRAM = Path(__file__).with_name("program.py")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Importing these takes an extra or another framework.
OPTIONAL = ("pyloop.gunicorn.", "pyloop.health.prometheus", "pyloop.health.opentelemetry")


def indexed_names():
    """Return the names in the first column of docs/api.md, by the module that heads the table."""
    text = (ROOT / "docs/api.md").read_text()
    return {
        module: set(re.findall(r"`(\w+)[^`]*`", " ".join(re.findall(r"^\|[^|]*", table, re.M))))
        for module, table in re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## )", text, re.M | re.S)
    }


def public_names():
    """Return each dotted name that the index lists, or that an example or a call in text uses."""
    names = {f"{module}.{name}" for module, found in indexed_names().items() for name in found}
    for page in PAGES:
        names.update(re.findall(r"\b(pyloop(?:\.\w+)+)\(", page.read_text()))
        names.update(re.findall(r"\bpyloop(?:\.\w+)+", "".join(code_blocks(page))))
    return sorted(name for name in names if not name.startswith(OPTIONAL))


def test_the_index_lists_every_public_name():
    indexed = indexed_names()
    assert set(indexed) == {"pyloop", *(f"pyloop.{n}" for n in pyloop._SUBMODULES - {"gunicorn"})}
    unstarred = {"install", "EventLoopPolicy", "load_ipython_extension"}
    assert indexed["pyloop"] == {*pyloop.__all__, *unstarred} >= set(pyloop._HOMES)
    for module, names in indexed.items():
        assert set(importlib.import_module(module).__all__) - indexed["pyloop"] <= names


def test_every_name_resolves_after_a_plain_import():
    python("\n".join(["import pyloop", *public_names()]))


def test_the_typed_program_runs():
    assert python(PROGRAM, env={"PYTHONWARNINGS": "error"}).stdout == "done\n"


def test_strict_mypy_sees_every_name_and_accepts_the_program(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    workers = ["pyloop.gunicorn.UvicornWorker", "pyloop.gunicorn.AiohttpWorker"]
    starred = [f"from pyloop import {name}" for name in pyloop.__all__]
    names = tmp_path / "names.py"
    names.write_text("\n".join(["import pyloop", *public_names(), *workers, *starred]))
    monkeypatch.chdir(ROOT)
    options = ["--config-file=", "--strict", "--follow-imports=silent"]
    report, errors, status = mypy.run([*options, str(PROGRAM), str(names)])
    assert status == 0, report + errors
