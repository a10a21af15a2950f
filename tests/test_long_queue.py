"""A long ready queue packs the calls whose handles were dropped. No program may be able to tell."""

import asyncio
import contextvars
import gc
import random
import sys
import tracemalloc
import weakref
from contextlib import closing

import pytest

import pyloop

LONG = 3000
label = contextvars.ContextVar("label", default="unset")


class Token:
    pass


def turn(loop):
    loop.stop()
    loop.run_forever()


def play(new_loop, seed, is_running):
    """Queues runs of calls of each shape, and keeps, watches or cancels some of their handles."""
    generator, seen, kept = random.Random(seed), [], []

    def note(*args):
        seen.append((args, label.get()))
        label.set("changed")
        if args and args[0] % 501 == 0:
            raise ValueError(args)
        if args and args[0] % 2 == 0 and len(seen) < 3 * LONG:
            loop.call_soon(note, -1, *args)

    def on_error(loop, context):
        seen.append((context["exception"].args, context["handle"]._args))

    def fill():
        number = 0
        while number < LONG:
            call = generator.choice([loop.call_soon, loop.call_soon_threadsafe])
            count = generator.randrange(7)
            context = generator.choice([None, None, contextvars.Context()])
            if number > LONG / 2:
                label.set(number)
            for _ in range(generator.choice([1, 2, 40])):
                number += 1
                args = (number, None, "b", None, "d", "e")[:count]
                handle = call(note, *args, context=context)
                if (fate := generator.random()) < 0.03:
                    handle.cancel()
                elif fate < 0.1:
                    kept.append(
                        (lambda handle=handle: handle) if fate < 0.06 else weakref.ref(handle)
                    )
                del handle
        for get in kept[::2]:
            get().cancel()

    with closing(new_loop()) as loop:
        loop.set_exception_handler(on_error)
        loop.call_soon(fill) if is_running else contextvars.Context().run(fill)
        for _ in range(5):
            turn(loop)
            seen.append("turned")
    return seen


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_it_runs_as_on_asyncio(seed, is_running):
    seen = play(pyloop.new_event_loop, seed, is_running)
    assert len(seen) > LONG
    assert seen == play(asyncio.SelectorEventLoop, seed, is_running)


@pytest.mark.skipif(not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="nothing is packed")
def test_a_call_takes_a_few_pointers():
    context = contextvars.Context()  # or each call would have its own copy of the current one
    with closing(pyloop.new_event_loop()) as loop:
        tracemalloc.start()
        try:
            for _ in range(60_000):
                loop.call_soon(int, 1, context=context)
            assert tracemalloc.get_traced_memory()[0] < 60_000 * 64
            turn(loop)
            assert tracemalloc.get_traced_memory()[0] < 200_000
        finally:
            tracemalloc.stop()


def test_a_stop_midway_leaves_the_rest_in_order():
    with closing(pyloop.new_event_loop()) as loop:
        seen = []
        for number in range(LONG):
            loop.call_soon(sys.exit if number == 2000 else seen.append, number)
        with pytest.raises(SystemExit):
            loop.run_forever()
        assert seen == list(range(2000))
        gc.collect()
        turn(loop)
        assert seen == [number for number in range(LONG) if number != 2000]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("end", [turn, pyloop.Loop.close, None])
def test_arguments_are_let_go(end):
    loop, tokens = pyloop.new_event_loop(), weakref.WeakSet()
    for _ in range(LONG):
        token = Token()
        token.loop = loop
        tokens.add(token)
        loop.call_soon(id, token)
    del token
    gc.collect()
    assert len(tokens) == LONG
    if end is not None:
        end(loop)
        assert not tokens
        loop.close()
    del loop
    gc.collect()
    assert not tokens


@pytest.mark.parametrize("virtual_time", [False, True])
def test_each_call_is_counted_and_traced(virtual_time):
    async def main():
        for number in range(LONG):
            asyncio.get_running_loop().call_soon(pyloop.mark, str(number))
        assert pyloop.active_resources().count("Handle") == LONG
        for number in range(LONG, 2 * LONG):
            asyncio.get_running_loop().call_soon(pyloop.mark, str(number))
        with pyloop.trace() as trace:
            await asyncio.sleep(0)
        return trace.marks

    assert pyloop.run(main(), virtual_time=virtual_time) == list(map(str, range(2 * LONG)))


def test_the_explorer_runs_each_call():
    async def main():
        seen = []
        for number in range(1100):
            asyncio.get_running_loop().call_soon(seen.append, number)
        await asyncio.sleep(0)
        pyloop.mark(str(seen == list(range(1100))))

    assert pyloop.testing.explore(main).orders == {("True",)}
