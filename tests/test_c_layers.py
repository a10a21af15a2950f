"""The extension's layers, as docs/architecture.md draws them."""

import re

from support import ROOT

# From the bottom up. Those in one row may not use each other.
LAYERS = [
    ["base"],
    ["loop"],
    ["parts.h"],
    ["promise"],
    ["executor", "io", "observe", "pool", "system"],
    ["simulation"],
    ["module.c"],
]
HEIGHTS = {name: height for height, row in enumerate(LAYERS) for name in row}
SOURCES = ROOT / "csrc"


def test_everything_has_a_layer():
    assert {path.relative_to(SOURCES).parts[0] for path in SOURCES.rglob("*.[ch]")} == set(HEIGHTS)


def test_includes_point_only_downward():
    includes = [
        (path.relative_to(SOURCES), header)
        for path in SOURCES.rglob("*.[ch]")
        for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
    ]
    assert includes
    assert not [
        f"{path} includes {header}"
        for path, header in includes
        if (used := header.partition("/")[0]) != path.parts[0]
        and HEIGHTS[used] >= HEIGHTS[path.parts[0]]
    ]
