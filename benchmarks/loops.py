"""The event loops under test."""

import asyncio
from dataclasses import dataclass
from importlib import import_module


@dataclass(frozen=True)
class Loop:
    module: str
    packages: tuple[str, ...] = ()  # from PyPI
    oldest_python: tuple[int, int] = (3, 11)


LOOPS = {
    "pyloop": Loop("pyloop"),
    "uvloop": Loop("uvloop", ("uvloop",)),
    "aiofastnet": Loop("uvloop", ("uvloop", "aiofastnet")),
    "zuvloop": Loop("zuvloop", ("zuvloop",), oldest_python=(3, 14)),
    "rsloop": Loop("rsloop", ("rsloop",)),
    "rloop": Loop("rloop", ("rloop",)),
    "asyncio": Loop("asyncio"),
}
PEERS = [name for name in LOOPS if name != "pyloop"]


def exists_for(name: str, python: str) -> bool:
    return tuple(map(int, python.removesuffix("t").split("."))) >= LOOPS[name].oldest_python


def new_event_loop(name: str) -> asyncio.AbstractEventLoop:
    loop = import_module(LOOPS[name].module).new_event_loop()
    return import_module("aiofastnet").patch_loop(loop) if name == "aiofastnet" else loop
