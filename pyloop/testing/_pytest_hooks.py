"""The part of the pytest plugin that is loaded once a test has asked for pyloop."""

import asyncio
import contextlib
import dataclasses
import inspect
import threading
import warnings
from collections.abc import Callable, Generator, Iterator

import pytest

import pyloop
from pyloop._asyncio.runs import shut_down
from pyloop._observers import Subscription
from pyloop.health import Stall, watch
from pyloop.testing._virtual import VirtualLoop, new_virtual_loop
from pytest_pyloop import has_asked

__tracebackhide__ = True

_Factory = Callable[[], pyloop.Loop]


@dataclasses.dataclass(frozen=True)
class _Settings:
    """What a test asks for. The fields are the marker's keywords."""

    virtual_time: bool = False
    max_block_ms: float | None = None


def settings_of(item: pytest.Item) -> _Settings | None:
    """The options, overridden by ever closer markers; None if the test has not asked."""
    if not has_asked(item):
        return None
    option = item.config.option
    settings = _Settings(option.pyloop_virtual_time, option.pyloop_max_block_ms)
    for marker in reversed(list(item.iter_markers("pyloop"))):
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
        return {"pyloop": _factory(settings_of(item))}


@contextlib.contextmanager
def offering_factories(config: pytest.Config) -> Iterator[None]:
    plugin = _LoopFactories()
    config.pluginmanager.register(plugin, "pyloop-loop-factories")
    try:
        yield
    finally:
        config.pluginmanager.unregister(plugin)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    """With the hook in sight, it replaces a shared loop when the next test wants another kind."""
    if not any(_has_factory(item) for item in session.items):
        return (yield)
    with offering_factories(session.config):
        return (yield)


def _has_factory(item: pytest.Item) -> bool:
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(value is pyloop.Loop or value is new_virtual_loop for value in params)


# anyio, unittest and asyncio.run() ask asyncio for its default loop, and others ask its policy.

_PATCH = pytest.StashKey[pytest.MonkeyPatch]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if (settings := settings_of(item)) is not None:
        thread, factory = threading.current_thread(), _factory(settings)

        def new_event_loop() -> pyloop.Loop:
            """A loop in another thread serves this one, which lives in real time."""
            return factory() if threading.current_thread() is thread else pyloop.Loop()

        patch = item.stash[_PATCH] = pytest.MonkeyPatch()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            policy = asyncio.get_event_loop_policy()
        for maker in (asyncio, asyncio.events):
            patch.setattr(maker, "new_event_loop", new_event_loop)
        patch.setitem(vars(policy), "new_event_loop", new_event_loop)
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
    if (settings := settings_of(item)) is None:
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


def lend_loop(item: pytest.Item) -> Iterator[pyloop.Loop]:
    """The body of the pyloop_loop fixture."""
    if _is_asyncio_test(item):
        message = "an async test has a loop already: mark it pyloop and use get_running_loop()"
        pytest.fail(message, pytrace=False)
    with contextlib.closing(_factory(settings_of(item))()) as loop:
        yield loop
        if not loop.is_closed():
            shut_down(loop)
