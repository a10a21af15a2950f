"""What a type checker makes of promises."""

import pytest
from support import ROOT

PROGRAM = """
from typing import assert_type
from pyloop import Promise, Settled, async_function

class Shop:
    @async_function
    async def name(self, number: int) -> str:
        return ""

async def half(number: int) -> float:
    return number / 2

async def main() -> None:
    one = Promise.resolve(1)
    assert_type(await one, int)
    assert_type(one.then(Shop().name), Promise[str])
    assert_type(one.then(half), Promise[float])
    assert_type(one.then(lambda n: [n]), Promise[list[int]])
    assert_type(one.catch(lambda error: ""), Promise[int | str])
    assert_type(Promise.all([one, one]), Promise[list[int]])
    assert_type(Promise.all_settled([one]), Promise[list[Settled[int]]])
    assert_type(Promise[int](lambda resolve, reject: resolve(1)), Promise[int])
    promise, resolve, reject = Promise.with_resolvers()
    Shop().name("one")  # type: ignore[arg-type]
"""


def test_types_flow_through_chains(monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.chdir(ROOT)
    report, _, status = mypy.run(["--config-file=", "--strict", "-c", PROGRAM])
    assert status == 0, report
