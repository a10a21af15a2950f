"""Branches of the core that ordinary programs seldom take."""

import asyncio
import contextlib
import gc
import weakref

import pytest
from memory.operations import ignore, socket_pair

import pyloop
from pyloop import Promise


@pytest.fixture
def loop():
    with contextlib.closing(pyloop.new_event_loop()) as loop:
        yield loop


def test_wrong_calls_are_named(loop):
    with pytest.raises(TypeError, match="multiple values for argument 'callback'"):
        loop.call_soon(ignore, callback=ignore)
    with pytest.raises(TypeError, match="unexpected keyword argument 'when'"):
        loop.call_soon(ignore, when=1)
    with (
        contextlib.closing(asyncio.sleep(0)) as coroutine,
        pytest.raises(TypeError, match="coroutines cannot be used with call_soon"),
    ):
        loop.call_soon(coroutine)


def test_equal_deadlines_keep_their_order_in_the_heap(loop):
    ran = []
    for number in range(50):
        loop.call_at(2, ran.append, number)
    loop.call_at(1, loop.stop)  # an earlier one moves them all there
    loop.run_forever()
    assert ran == list(range(50))


def test_the_native_half_refuses_to_close_or_start_while_it_runs(loop):
    def misuse():
        with pytest.raises(RuntimeError, match="Cannot close a running"):
            loop._closed = True
        with pytest.raises(RuntimeError, match="already running"):
            loop._while_running(ignore)
        return "refused"

    assert loop._while_running(misuse) == "refused"


def test_a_replaced_future_class_cannot_change_later_futures(loop, monkeypatch):
    monkeypatch.setattr(asyncio.futures, "Future", lambda **keywords: keywords.pop("loop"))
    assert loop.create_future() is loop
    monkeypatch.undo()
    assert loop.create_future().get_loop() is loop


def test_a_watcher_that_was_cancelled_by_hand_is_removed(loop):
    with socket_pair() as (near, _):
        loop._add_writer(near, pytest.fail).cancel()
        loop.run_until_complete(asyncio.sleep(0))
        assert not loop.remove_writer(near)


def test_a_socket_call_can_wait_beside_a_watcher(loop):
    async def main():
        loop.add_writer(near, lambda: (far.send(b"x"), loop.remove_writer(near)))
        return await loop.sock_recv(near, 1)

    with socket_pair() as (near, far):
        assert loop.run_until_complete(main()) == b"x"


def test_a_delay_too_large_for_a_float_overflows_like_any_other():
    ran = []
    with pytest.warns(pyloop.TimeoutOverflowWarning):
        pyloop.run_script(pyloop.set_timeout, ran.append, 10**400, "ran")
    assert ran == ["ran"]


def test_a_promise_in_its_own_value_can_be_shown_and_collected():
    def main():
        promise = Promise.resolve(value := [])
        value.append(promise)
        return repr(promise), weakref.ref(promise)

    text, reference = pyloop.run_script(main)
    gc.collect()
    assert (text, reference()) == ("<Promise fulfilled: [...]>", None)


def test_an_async_function_can_catch_a_wrong_await(loop):
    class Wrong:
        def __await__(self):
            yield 5

    @pyloop.async_function
    async def catch(awaitable):
        try:
            await awaitable
        except RuntimeError as error:
            return str(error)

    async def main():
        assert "but got 5" in await catch(Wrong())
        assert "different loop" in await catch(loop.create_future())

    pyloop.run(main())


def test_a_coroutine_that_is_resumed_early_is_told_so():
    def main():
        awaiter = Promise(ignore).__await__()
        next(awaiter)
        next(awaiter)

    with pytest.raises(RuntimeError, match="resumed before its Promise settled"):
        pyloop.run_script(main)
