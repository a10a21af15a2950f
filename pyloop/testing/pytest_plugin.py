"""The pytest plugin. It changes no test that has not asked, by option, marker or fixture."""

import asyncio
import contextlib
import dataclasses
import inspect
import threading
from collections.abc import Callable, Generator, Iterator

import pytest

import pyloop
from pyloop._asyncio.bridge import cancel_all_tasks
from pyloop._observers import Subscription
from pyloop.health import Stall, watch
from pyloop.testing._virtual import VirtualLoop, new_virtual_loop
from pyloop.tracing import Trace, trace

__tracebackhide__ = True

_Factory = Callable[[], pyloop.Loop]


@dataclasses.dataclass(frozen=True)
class _Settings:
    """What a test asks for. The fields are the marker's keywords."""

    virtual_time: bool = False
    max_block_ms: float | None = None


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
    if (limit_ms := config.option.pyloop_max_block_ms) is not None and not limit_ms > 0:
        raise pytest.UsageError(f"--pyloop-max-block-ms must be above zero, not {limit_ms}")


def _settings(item: pytest.Item) -> _Settings | None:
    """The options, overridden by ever closer markers; None if the test has not asked."""
    option = item.config.option
    settings = _Settings(option.pyloop_virtual_time, option.pyloop_max_block_ms)
    markers = list(item.iter_markers("pyloop"))
    is_traced = "pyloop_trace" in getattr(item, "fixturenames", ())
    if not (markers or is_traced or option.pyloop or settings != _Settings()):
        return None
    for marker in reversed(markers):
        if marker.args or marker.kwargs.keys() - vars(settings).keys():
            message = "mark.pyloop takes only the keywords virtual_time and max_block_ms"
            pytest.fail(f"{item.nodeid}: {message}", pytrace=False)
        settings = dataclasses.replace(settings, **marker.kwargs)
    return settings


def _factory(settings: _Settings | None) -> _Factory:
    """One of two fixed objects, so that tests that ask for the same can share a loop."""
    return new_virtual_loop if settings and settings.virtual_time else pyloop.Loop


# pytest-asyncio. Once anything implements its hook, it wants an answer for every test.


class _LoopFactories:
    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_asyncio_loop_factories(self, item: pytest.Item) -> dict[str, _Factory]:
        return {"pyloop": _factory(_settings(item))}


@contextlib.contextmanager
def _offering_factories(config: pytest.Config) -> Iterator[None]:
    plugin = _LoopFactories()
    config.pluginmanager.register(plugin, "pyloop-loop-factories")
    try:
        yield
    finally:
        config.pluginmanager.unregister(plugin)


@pytest.hookimpl(wrapper=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, None, None]:
    if _settings(metafunc.definition) is None:
        return (yield)
    with _offering_factories(metafunc.config):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    """With the hook in sight, it replaces a shared loop when the next test wants another kind."""
    if not any(_has_factory(item) for item in session.items):
        return (yield)
    with _offering_factories(session.config):
        return (yield)


def _has_factory(item: pytest.Item) -> bool:
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(value is pyloop.Loop or value is new_virtual_loop for value in params)


# anyio, unittest and asyncio.run() ask asyncio for its default loop.

_PATCH = pytest.StashKey[pytest.MonkeyPatch]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if (settings := _settings(item)) is not None:
        thread, factory = threading.current_thread(), _factory(settings)

        def new_event_loop() -> pyloop.Loop:
            """A loop in another thread serves this one, which lives in real time."""
            return factory() if threading.current_thread() is thread else pyloop.Loop()

        patch = item.stash[_PATCH] = pytest.MonkeyPatch()
        for module in (asyncio, asyncio.events):
            patch.setattr(module, "new_event_loop", new_event_loop)
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    try:
        return (yield)
    finally:
        if _PATCH in item.stash:
            item.stash[_PATCH].undo()


class _Witness:
    """Notes whether each pyloop that runs in this thread is on virtual time."""

    def __init__(self) -> None:
        self.clocks: set[bool] = set()

    def _attach(self, loop: pyloop.Loop) -> None:
        self.clocks.add(isinstance(loop, VirtualLoop))

    def _detach(self, loop: pyloop.Loop) -> None:
        pass


def _is_asyncio_test(item: pytest.Item) -> bool:
    if not isinstance(item, pytest.Function):
        return False
    backend = item.funcargs.get("anyio_backend", "asyncio")
    name = backend[0] if isinstance(backend, tuple) else backend
    is_trio = name != "asyncio" or item.get_closest_marker("trio") is not None
    return inspect.iscoroutinefunction(item.function) and not is_trio


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if (settings := _settings(item)) is None:
        return (yield)
    is_asyncio_test, witness = _is_asyncio_test(item), _Witness()
    stalls: list[Stall] = []
    with contextlib.ExitStack() as stack:
        stack.callback(Subscription(witness).cancel)
        if settings.max_block_ms is not None:
            stack.enter_context(watch(threshold_ms=settings.max_block_ms, on_stall=stalls.append))
        yield
    if is_asyncio_test and bool(settings.virtual_time) not in witness.clocks:
        pytest.fail(
            f"this test asked for pyloop on {'virtual' if settings.virtual_time else 'real'} time "
            "but ran on another loop. Its anyio_backend names one, or it shares a loop with a "
            "fixture of wider scope that an earlier test set up.",
            pytrace=False,
        )
    if stalls:
        report = "\n".join(stall.format() for stall in stalls)
        pytest.fail(f"the loop was blocked for over {settings.max_block_ms:g} ms:\n{report}", False)


@pytest.fixture
def pyloop_loop(request: pytest.FixtureRequest) -> Iterator[pyloop.Loop]:
    """A new loop for a synchronous test to run. What is left on it is cancelled afterwards."""
    if _is_asyncio_test(request.node):
        message = "an async test has a loop already: mark it pyloop and use get_running_loop()"
        pytest.fail(message, pytrace=False)
    with contextlib.closing(_factory(_settings(request.node))()) as loop:
        yield loop
        if not loop.is_closed():
            cancel_all_tasks(loop)
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.run_until_complete(loop.shutdown_default_executor())


@pytest.fixture
def pyloop_trace() -> Iterator[Trace]:
    """A trace of the test, which is run on pyloop."""
    with trace() as recording:
        yield recording
