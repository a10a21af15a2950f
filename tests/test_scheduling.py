"""asyncio's scheduling calls: arguments, handles, contexts, errors and memory."""

import asyncio
import contextvars
import gc
import os
import socket
import sys
import threading
import time
import weakref
from contextlib import closing

import pytest
from support import python

import pyloop

label = contextvars.ContextVar("label", default="unset")


class Token:
    def method(self):
        pass


@pytest.fixture
def loop():
    with closing(pyloop.new_event_loop()) as loop:
        yield loop


def turn(loop):
    loop.stop()
    loop.run_forever()


@pytest.mark.parametrize("count", range(8))
def test_arguments_arrive(loop, count):
    seen, args = [], tuple(range(count))
    handle = loop.call_soon(lambda *given: seen.append(given), *args)
    loop.call_later(-1, lambda *given: seen.append(given), *args)
    turn(loop)
    assert seen == [args, args] and handle._args == args


def test_parameters_may_be_named(loop):
    seen = []
    loop.call_soon(callback=lambda: seen.append(1))
    loop.call_later(delay=-1, callback=lambda: seen.append(2), context=None)
    turn(loop)
    assert seen == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda loop: loop.call_soon(1), r"callable object was expected by call_soon\(\), got 1"),
        (lambda loop: loop.call_soon_threadsafe(None), "callable object was expected"),
        (lambda loop: loop.call_later(1, "f"), "callable object was expected by call_later"),
        (lambda loop: loop.call_later("1", int), "number of seconds for 'delay', not str"),
        (lambda loop: loop.call_later(None, int), "delay must not be None"),
        (lambda loop: loop.call_at([], int), "number of seconds for 'when', not list"),
        (lambda loop: loop.call_soon(), "missing required argument 'callback'"),
        (lambda loop: loop.call_soon(int, base=2), "unexpected keyword argument 'base'"),
        (lambda loop: loop.call_soon(int, callback=int), "multiple values"),
    ],
)
def test_bad_call_is_refused_and_loses_nothing(loop, call, message):
    seen = []
    loop.call_soon(seen.append, "queued")
    with pytest.raises(TypeError, match=message):
        call(loop)
    turn(loop)
    assert seen == ["queued"]


def test_bad_done_callback_does_not_lose_the_others(loop):
    seen = []
    loop.set_exception_handler(lambda _, context: seen.append(type(context["exception"])))
    future = loop.create_future()
    future.add_done_callback(None)
    future.add_done_callback(seen.append)
    future.set_result(1)
    turn(loop)
    assert seen == [TypeError, future]


def test_closed_loop_refuses_work(loop):
    loop.close()
    for call in (loop.call_soon, loop.call_soon_threadsafe):
        with pytest.raises(RuntimeError, match="closed"):
            call(int)
    for call in (loop.call_later, loop.call_at, loop.add_reader):
        with pytest.raises(RuntimeError, match="closed"):
            call(0, int)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_work_survives_an_exception_that_ends_the_run(loop, error):
    seen = []

    def leave():
        pyloop.next_tick(seen.append, "tick")
        loop.call_soon(seen.append, "new")
        raise error

    loop.call_soon(leave)
    loop.call_soon(seen.append, "soon")
    loop.call_later(-1, seen.append, "timer")
    with pytest.raises(error):
        loop.run_forever()
    turn(loop)
    assert seen == ["tick", "soon", "timer", "new"]


@pytest.mark.parametrize("debug", [False, True])
def test_handles_and_error_reports_read_as_asyncio_s(debug):
    def observe(loop):
        contexts = []
        loop.set_debug(debug)
        loop.set_exception_handler(lambda _, context: contexts.append((context, sys.exception())))
        handles = [loop.call_soon(divmod, 1, 0), loop.call_at(1e9, print, "a"), loop.call_soon(int)]
        before = list(map(repr, handles))
        handles[1].cancel()
        handles[2].cancel()
        turn(loop)
        [(context, current)] = contexts
        assert context["handle"] is handles[0] and current is context["exception"]
        return before, list(map(repr, handles)), context["message"], sorted(context)

    with closing(asyncio.SelectorEventLoop()) as stock, closing(pyloop.Loop()) as ours:
        assert observe(ours) == observe(stock)


def test_callbacks_do_not_share_the_empty_context(loop):
    seen = []

    def schedule():
        handle = loop.call_soon(label.set, "first")
        loop.call_soon(lambda: label.reset(label.set("second")))
        loop.call_soon(lambda: seen.append(label.get()))
        return handle

    handle = contextvars.Context().run(schedule)
    turn(loop)
    assert seen == ["unset"] and handle.get_context()[label] == "first"


def test_context_may_be_anything_with_run(loop):
    seen = []

    class Wrapper:
        def run(self, callback, *args):
            seen.append("wrapped")
            callback(*args)

    loop.call_soon(seen.append, "called", context=Wrapper())
    turn(loop)
    assert seen == ["wrapped", "called"]


def test_callback_may_cancel_its_own_handle(loop):
    seen = []

    def cancel(*tokens):
        handle.cancel()
        gc.collect()
        seen.extend(type(token) for token in tokens)

    for count in (2, 6):
        handle = loop.call_soon(cancel, *(Token() for _ in range(count)))
        turn(loop)
    assert seen == [Token] * 8


def test_weak_reference_to_a_handle_dies_with_it(loop):
    async def main():
        reference = weakref.ref(loop.call_soon(int))
        await asyncio.sleep(0)
        return reference()

    assert loop.run_until_complete(main()) is None


def test_cycle_through_a_spent_handle_is_collected(loop):
    async def main():
        token = Token()
        token.handle = loop.call_soon(token.method)
        await asyncio.sleep(0)
        return weakref.ref(token)

    reference = loop.run_until_complete(main())
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("ending", ["fired", "cancelled", "purged", "closed"])
def test_cycle_through_a_spent_timer_is_collected(loop, ending):
    async def main():
        tokens = [Token() for _ in range(200)]
        for index, token in enumerate(tokens):
            context = contextvars.Context()
            context.run(label.set, token)
            delay = 0 if ending == "fired" else 60 + (index % 7 if ending == "purged" else index)
            token.timer = loop.call_later(delay, token.method, context=context)
        if ending in ("cancelled", "purged"):
            for token in tokens:
                token.timer.cancel()
        await asyncio.sleep(0.001)
        references = [weakref.ref(token) for token in tokens]
        del tokens, token, context
        gc.collect()
        assert ending == "closed" or not any(reference() for reference in references)
        return references

    references = loop.run_until_complete(main())
    loop.close()
    gc.collect()
    assert not any(reference() for reference in references)


def test_abandoned_loop_is_collected_with_its_queued_work():
    def fill():
        loop = asyncio.get_running_loop()
        loop.call_soon(print, loop)
        loop.call_later(60, print, loop)
        pyloop.set_timeout(print, 60_000, loop)
        loop.stop()

    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    loop = pyloop.Loop()
    loop.call_soon(fill)
    loop.run_forever()
    with pytest.warns(ResourceWarning, match="unclosed event loop"):
        del loop
        gc.collect()
    assert len(os.listdir("/proc/self/fd")) == before


def test_long_chain_of_handles_is_freed(loop):
    handle = first = loop.call_soon(id, Token())
    reference = weakref.ref(first._args[0])
    for _ in range(200_000):
        handle = loop.call_soon(id, handle)
    turn(loop)
    del handle, first
    assert reference() is None


def test_cancelled_timers_do_not_pile_up(loop):
    loop.call_later(1, int)
    references = []
    for batch in range(100):
        timers = [loop.call_later(100 + (index * 7919 + batch) % 101, int) for index in range(100)]
        references += map(weakref.ref, timers)
        for timer in timers:
            timer.cancel()
    assert sum(reference() is not None for reference in references) < 300


def test_idle_loop_does_not_wake(loop):
    def switches():
        with open("/proc/thread-self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("voluntary"))

    before = switches()
    loop.run_until_complete(asyncio.sleep(0.3))
    assert switches() - before <= 5


def test_busy_loop_still_hears_descriptors_and_timers(loop):
    seen = []

    async def spin():
        near, far = socket.socketpair()
        with near, far:
            loop.add_reader(near, lambda: seen.append(near.recv(1)))
            loop.call_later(0.02, far.send, b"x")
            while not seen:
                await asyncio.sleep(0)
            loop.remove_reader(near)

    loop.run_until_complete(spin())
    assert seen == [b"x"]


def test_flood_of_io_is_taken_in_bounded_batches():
    code = """
        import asyncio, os, resource, pyloop
        resource.setrlimit(resource.RLIMIT_NOFILE, (2000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        async def main():
            loop, seen, marks = asyncio.get_running_loop(), [], []
            for _ in range(1500):
                loop.add_reader(fd := os.eventfd(1), seen.append, fd)
            await asyncio.sleep(0)
            pyloop.set_immediate(lambda: marks.append(len(seen)))
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            print(marks, len(set(seen)))
        pyloop.run(main())
    """  # noqa: E501
    assert python(code).stdout == "[1024] 1500\n"


def test_calls_from_the_wrong_thread_are_memory_safe(loop):
    seen = []

    def meddle():
        for number in range(3000):
            loop.call_soon(seen.append, number)
            loop.call_later(number % 7, int).cancel()

    async def main():
        threads = [threading.Thread(target=meddle) for _ in range(3)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            loop.call_later(1, int).cancel()
            await asyncio.sleep(0)
        await asyncio.sleep(0)

    loop.run_until_complete(main())
    assert sorted(seen) == sorted(list(range(3000)) * 3)


def test_callback_may_wait_for_a_thread_that_schedules(loop):
    seen = []

    def wait_for_thread():
        thread = threading.Thread(target=loop.call_soon_threadsafe, args=(seen.append, 1))
        thread.start()
        thread.join()
        loop.call_soon(seen.append, 2)

    loop.call_soon(wait_for_thread)
    turn(loop)
    turn(loop)
    assert seen == [1, 2]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="asyncio waits from 3.14")
def test_cancel_from_another_thread_waits_for_the_callback(loop):
    seen, began = [], threading.Event()

    def callback():
        began.set()
        time.sleep(0.05)
        seen.append("ended")

    def other():
        handle = loop.call_soon_threadsafe(callback)
        began.wait()
        handle.cancel()
        seen.append("cancelled")

    loop.run_until_complete(asyncio.to_thread(other))
    assert seen == ["ended", "cancelled"]


@pytest.mark.parametrize("work_s", [0, 0.0001, 0.002])
def test_busy_loop_does_not_starve_other_threads(loop, work_s):
    """A thread that needs the GIL 30 times ends while the loop still has work to spare."""

    def naps():
        for _ in range(30):
            time.sleep(0.0001)

    async def spin():
        job, began = loop.run_in_executor(None, naps), time.thread_time()
        while not job.done() and time.thread_time() - began < 3:
            end = time.perf_counter() + work_s
            while time.perf_counter() < end:
                pass
            await asyncio.sleep(0)
        finished = job.done()
        await job
        return finished

    assert loop.run_until_complete(spin())
