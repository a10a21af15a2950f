"""A pytest plugin that puts a suite on the loop named by COMPAT_LOOP and records the outcomes.

Each report goes to the file COMPAT_REPORT as a line of JSON, with the loops that the test made.
"""

import asyncio
import gc
import importlib
import json
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from compat import loopback

made: set[str] = set()


def substitute(module: str) -> None:
    """Make every way of asking asyncio for a loop give one of the module's."""
    loop_class = importlib.import_module(module).Loop
    type(asyncio.get_event_loop_policy())._loop_factory = loop_class
    for name in ("SelectorEventLoop", "EventLoop"):
        if hasattr(asyncio, name):
            setattr(asyncio, name, loop_class)


def record_loops() -> None:
    initialise = asyncio.BaseEventLoop.__init__

    def recording(self: asyncio.BaseEventLoop) -> None:
        made.add(type(self).__module__.partition(".")[0])
        initialise(self)

    asyncio.BaseEventLoop.__init__ = recording


# At import, because aiohttp keeps asyncio's factories as default arguments.
if os.environ["COMPAT_LOOP"] != "asyncio":
    substitute(os.environ["COMPAT_LOOP"])
record_loops()
sys.addaudithook(loopback.refuse_outside_hosts)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    only = json.loads(os.environ["COMPAT_ONLY"])

    def wanted(item: pytest.Item) -> bool:
        if only and item.nodeid not in only:
            return False
        return not (
            isinstance(item, pytest.Function)
            and loopback.names_outside_host(getattr(item.function, "__func__", item.function))
        )

    items[:] = filter(wanted, items)
    gc.collect()
    gc.freeze()  # aiohttp collects after every test


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, Any]:
    report = yield
    report.loops = sorted(made)
    made.clear()
    return report


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if "PYTEST_XDIST_WORKER" not in os.environ:  # the controller also hears of crashes
        row = [report.nodeid, report.when, report.outcome, getattr(report, "loops", [])]
        with open(os.environ["COMPAT_REPORT"], "a") as file:
            print(json.dumps(row), file=file)
