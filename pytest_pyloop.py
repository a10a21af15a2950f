"""pyloop's pytest plugin: its options, marker and fixtures.

Every pytest run imports this, whatever the version, so it stands outside the package and imports
pyloop only once a test has asked for it.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

    from pyloop import Loop
    from pyloop._pytest_plugin import Plugin
    from pyloop.tracing import Trace


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pyloop")
    group.addoption("--pyloop", action="store_true", help="run asynchronous tests on pyloop")
    group.addoption("--pyloop-virtual-time", action="store_true", help="the same, on virtual time")
    group.addoption(
        "--pyloop-max-block-ms",
        type=float,
        metavar="MS",
        help="the same, failing a test that blocks the loop for longer than this",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "pyloop(virtual_time=False, max_block_ms=None): run this test's asyncio code on pyloop",
    )
    if (limit_ms := config.option.pyloop_max_block_ms) is not None and not limit_ms >= 1:
        raise pytest.UsageError(f"--pyloop-max-block-ms must be at least 1, not {limit_ms}")


def _has_asked(item: pytest.Item) -> bool:
    """Whether a test is to run on pyloop, by option, marker or fixture."""
    option = item.config.option
    return bool(
        option.pyloop
        or option.pyloop_virtual_time
        or option.pyloop_max_block_ms
        or item.get_closest_marker("pyloop")
        or "pyloop_trace" in getattr(item, "fixturenames", ())
    )


@functools.cache
def _plugin() -> Plugin:
    if int(pytest.__version__.partition(".")[0]) < 8:
        raise pytest.UsageError(f"tests on pyloop need pytest 8 or newer, not {pytest.__version__}")
    from pyloop._pytest_plugin import Plugin

    return Plugin(_has_asked)


@pytest.hookimpl(hookwrapper=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, object, None]:
    if not _has_asked(metafunc.definition):
        yield
        return
    _plugin().settings_of(metafunc.definition)  # a bad marker is an error of collection
    with _plugin().offering_factories(metafunc.config):
        yield


def pytest_collection_finish(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    if any(map(_has_asked, session.items)) and not plugins.is_registered(_plugin()):
        plugins.register(_plugin(), "pyloop-tests")


@pytest.fixture
def pyloop_loop(request: pytest.FixtureRequest) -> Iterator[Loop]:
    """A new loop for a synchronous test to run. What is left on it is cancelled afterwards."""
    yield from _plugin().lend_loop(request.node)


@pytest.fixture
def pyloop_trace(request: pytest.FixtureRequest) -> Iterator[Trace]:
    """A trace of the test, which is run on pyloop."""
    from pyloop.tracing import trace

    with trace() as recording:
        if "pyloop_loop" in request.fixturenames:  # to see what is scheduled before it runs
            recording._attach(request.getfixturevalue("pyloop_loop"))
        yield recording
