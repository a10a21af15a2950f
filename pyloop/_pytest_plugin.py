"""The part of the pytest plugin that is loaded once a test has asked for pyloop."""

import asyncio
import contextlib
import dataclasses
import inspect
import threading
from collections.abc import Callable, Generator, Iterator

import pytest

from pyloop._asyncio.runs import current_policy, shut_down
from pyloop._loop import Loop
from pyloop._observers import Subscription
from pyloop._virtual.loop import VirtualLoop, new_virtual_loop
from pyloop.health import Stall, watch

__tracebackhide__ = True

_Factory = Callable[[], Loop]
_PATCH = pytest.StashKey[pytest.MonkeyPatch]()


@dataclasses.dataclass(frozen=True)
class _Settings:
    """What a test asks for. The fields are the marker's keywords."""

    virtual_time: bool = False
    max_block_ms: float | None = None


def _factory(settings: _Settings | None) -> _Factory:
    """One of two fixed objects, so that tests that ask for the same can share a loop."""
    return new_virtual_loop if settings and settings.virtual_time else Loop


def _has_factory(item: pytest.Item) -> bool:
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(value is Loop or value is new_virtual_loop for value in params)


class _Witness:
    """Notes whether each pyloop that runs in this thread is on virtual time."""

    def __init__(self) -> None:
        self.clocks: set[bool] = set()

    def _attach(self, loop: Loop) -> None:
        self.clocks.add(isinstance(loop, VirtualLoop))

    def _detach(self, loop: Loop) -> None:
        pass


def _is_asyncio_test(item: pytest.Item) -> bool:
    if not isinstance(item, pytest.Function):
        return False
    backend = item.funcargs.get("anyio_backend", "asyncio")
    name = backend[0] if isinstance(backend, tuple) else backend
    is_trio = name != "asyncio" or item.get_closest_marker("trio") is not None
    return inspect.iscoroutinefunction(item.function) and not is_trio


class _LoopFactories:
    def __init__(self, settings_of: Callable[[pytest.Item], _Settings | None]) -> None:
        self._settings_of = settings_of

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_asyncio_loop_factories(self, item: pytest.Item) -> dict[str, _Factory]:
        return {"pyloop": _factory(self._settings_of(item))}


class Plugin:
    """Runs on pyloop each test of which `has_asked` says so."""

    def __init__(self, has_asked: Callable[[pytest.Item], bool]) -> None:
        self._has_asked = has_asked

    def settings_of(self, item: pytest.Item) -> _Settings | None:
        """The options, overridden by ever closer markers; None if the test has not asked."""
        if not self._has_asked(item):
            return None
        option = item.config.option
        settings = _Settings(option.pyloop_virtual_time, option.pyloop_max_block_ms)
        for marker in reversed(list(item.iter_markers("pyloop"))):
            if marker.args or marker.kwargs.keys() - vars(settings).keys():
                message = "mark.pyloop takes only the keywords virtual_time and max_block_ms"
                pytest.fail(f"{item.nodeid}: {message}", pytrace=False)
            settings = dataclasses.replace(settings, **marker.kwargs)
        return settings

    def lend_loop(self, item: pytest.Item) -> Iterator[Loop]:
        """The body of the pyloop_loop fixture."""
        if _is_asyncio_test(item):
            message = "an async test has a loop already: mark it pyloop and use get_running_loop()"
            pytest.fail(message, pytrace=False)
        with contextlib.closing(_factory(self.settings_of(item))()) as loop:
            yield loop
            if not loop.is_closed():
                shut_down(loop)

    # pytest-asyncio. Once anything implements its hook, it wants an answer for every test.

    @contextlib.contextmanager
    def offering_factories(self, config: pytest.Config) -> Iterator[None]:
        plugin = _LoopFactories(self.settings_of)
        config.pluginmanager.register(plugin, "pyloop-loop-factories")
        try:
            yield
        finally:
            config.pluginmanager.unregister(plugin)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """With the hook in sight, it replaces a shared loop for a test that wants another kind."""
        if not any(_has_factory(item) for item in session.items):
            return (yield)
        with self.offering_factories(session.config):
            return (yield)

    # anyio, unittest and asyncio.run() ask asyncio for its default loop, and others ask its policy.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if (settings := self.settings_of(item)) is not None:
            thread, factory = threading.current_thread(), _factory(settings)

            def new_event_loop() -> Loop:
                """A loop in another thread serves this one, which lives in real time."""
                return factory() if threading.current_thread() is thread else Loop()

            patch = item.stash[_PATCH] = pytest.MonkeyPatch()
            for maker in (asyncio, asyncio.events):
                patch.setattr(maker, "new_event_loop", new_event_loop)
            patch.setitem(vars(current_policy()), "new_event_loop", new_event_loop)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if _PATCH in item.stash:
                item.stash[_PATCH].undo()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if (settings := self.settings_of(item)) is None:
            return (yield)
        is_asyncio_test, witness = _is_asyncio_test(item), _Witness()
        stalls: list[Stall] = []
        with contextlib.ExitStack() as stack:
            stack.callback(Subscription(witness).cancel)
            if settings.max_block_ms is not None:
                stack.enter_context(
                    watch(threshold_ms=settings.max_block_ms, on_stall=stalls.append)
                )
            yield
        if is_asyncio_test and bool(settings.virtual_time) not in witness.clocks:
            pytest.fail(
                f"this test asked for pyloop on {'virtual' if settings.virtual_time else 'real'} "
                "time but ran on another loop. Its anyio_backend names one, or it shares a loop "
                "with a fixture of wider scope that an earlier test set up.",
                pytrace=False,
            )
        if stalls:
            report = "\n".join(stall.format() for stall in stalls)
            pytest.fail(
                f"the loop was blocked for over {settings.max_block_ms:g} ms:\n{report}", False
            )
