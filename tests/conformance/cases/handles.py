"""Handles, the exception handler and the loop's own state."""

import asyncio
import contextlib
import functools
import gc
import math
import os
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from unittest import mock

from _support import Token, asyncio_log, open_fds, raises, reports, run, same, spin, turns, until


def case_handle_cancel_releases_the_arguments(new_loop):
    """Cancelling drops the callback and its arguments at once, though the handle lives on."""

    async def main(loop):
        for schedule in (loop.call_soon, functools.partial(loop.call_later, 60)):
            for count in (1, 9):
                token = Token()
                alive = weakref.ref(token)
                handle = schedule(print, *[token] * count)
                del token
                handle.cancel()
                handle.cancel()
                same((alive(), handle.cancelled()), (None, True))

    run(new_loop, main)


def case_handle_cancelled_within_its_batch(new_loop):
    """A callback can cancel itself, or a callback or timer that is due in the same turn."""

    async def main(loop):
        seen, handles = [], []
        for schedule in (loop.call_soon, functools.partial(loop.call_later, 0)):
            handles.clear()
            handles.append(schedule(lambda: [handle.cancel() for handle in handles]))
            handles.append(schedule(seen.append, "cancelled"))
            await asyncio.sleep(0.002)
        same(seen, [])

    run(new_loop, main)


def case_handle_repr_and_weak_reference(new_loop):
    """Handles name their callback and state, and can be weakly referenced and hashed."""

    async def main(loop):
        for handle in (loop.call_soon(divmod, 7, 2), loop.call_later(60, divmod, 7, 2)):
            assert "divmod(" in repr(handle), repr(handle)
            assert weakref.ref(handle)() in {handle}
            handle.cancel()
            assert "cancelled" in repr(handle), repr(handle)

    run(new_loop, main)


def case_handle_private_names_that_profilers_read(new_loop):
    """_callback, _args and _context describe a pending handle; _when, a timer."""

    async def main(loop):
        for handle in (loop.call_soon(divmod, 7, 2), loop.call_later(60, divmod, 7, 2)):
            same((handle._callback, handle._args, handle._cancelled), (divmod, (7, 2), False))
            same(type(handle._context).__name__, "Context")
        same(handle._when, handle.when())

    run(new_loop, main)


def case_handle_timers_compare_by_deadline(new_loop):
    """Timer handles sort by when()."""

    async def main(loop):
        late, early = loop.call_later(60, int), loop.call_later(30, int)
        same(sorted([late, early]), [early, late])
        assert early <= late and late > early and early != late

    run(new_loop, main)


def case_handle_failure_context(new_loop):
    """A failing callback is reported with its handle, and the rest of the batch runs."""

    async def main(loop):
        seen, after = reports(loop), []
        handle = loop.call_soon(divmod, 1, 0)
        loop.call_soon(after.append, True)
        await turns()
        (context,) = seen
        same(set(context), {"message", "exception", "handle"})
        assert context["message"].startswith("Exception in callback divmod("), context
        assert context["handle"] is handle and after
        same(type(context["exception"]), ZeroDivisionError)

    run(new_loop, main)


def case_handle_cancelled_error_is_reported(new_loop):
    """A BaseException other than SystemExit and KeyboardInterrupt does not stop the loop."""

    async def main(loop):
        seen, future = reports(loop), loop.create_future()
        future.cancel()
        loop.call_soon(future.result)
        await turns()
        same([type(context["exception"]) for context in seen], [asyncio.CancelledError])

    run(new_loop, main)


def case_handle_failing_exception_handler_is_logged(new_loop):
    """An exception in the exception handler is logged, and the loop goes on."""
    log = asyncio_log()

    async def main(loop):
        loop.set_exception_handler(lambda *_: [][0])
        loop.call_soon(divmod, 1, 0)
        await turns()

    run(new_loop, main)
    same([record.exc_info[0] for record in log], [IndexError])


def case_handle_interrupt_keeps_the_rest_of_the_batch(new_loop):
    """Callbacks and timers behind one that raised SystemExit run, in order, on the next run."""
    seen = []
    with contextlib.closing(new_loop()) as loop:
        loop.call_later(0, seen.append, "timer")
        loop.call_soon(sys.exit)
        loop.call_soon(seen.append, "soon")
        with raises(SystemExit):
            loop.run_forever()
        same((seen, loop.is_running()), ([], False))
        loop.run_until_complete(turns())
    same(seen, ["soon", "timer"])


def case_debug_records_where_things_were_made(new_loop):
    """In debug mode, handles and tasks point at the line that made them."""

    async def main(loop):
        seen = reports(loop)
        task = loop.create_task(turns())
        made = [loop.call_soon(divmod, 1, 0), loop.call_later(9, int), loop.call_at(0, int)]
        for thing in (*made, loop.call_soon_threadsafe(int), task):
            same(thing._source_traceback[-1].filename, __file__)
        await task
        same(seen[0]["source_traceback"][-1].filename, __file__)

    run(new_loop, main, debug=True)


def case_debug_refuses_coroutines_as_callbacks(new_loop):
    """In debug mode, scheduling a coroutine function or a non-callable is a TypeError."""

    async def main(loop):
        for schedule in (loop.call_soon, loop.call_soon_threadsafe):
            for wrong in (main, 5):
                with raises(TypeError):
                    schedule(wrong)
        with raises(TypeError):
            loop.call_later(1, main)

    run(new_loop, main, debug=True)


def case_debug_follows_the_environment(new_loop):
    """PYTHONASYNCIODEBUG turns debug mode on, and with it coroutine origin tracking."""
    os.environ["PYTHONASYNCIODEBUG"] = "1"

    async def depth():
        return sys.get_coroutine_origin_tracking_depth()

    with contextlib.closing(new_loop()) as loop:
        assert loop.get_debug() and loop.run_until_complete(depth())
    same(sys.get_coroutine_origin_tracking_depth(), 0)


def case_loop_methods_take_keywords(new_loop):
    """Documented parameters can be passed by name."""

    async def main(loop):
        done = [loop.create_future() for _ in range(4)]
        set_result = [functools.partial(future.set_result, None) for future in done]
        loop.call_soon(callback=set_result[0], context=None)
        loop.call_soon_threadsafe(callback=set_result[1], context=None)
        loop.call_later(delay=0, callback=set_result[2], context=None)
        loop.call_at(when=0, callback=set_result[3], context=None)
        await loop.create_task(coro=asyncio.wait(done), name="n", context=None)
        reading, writing = os.pipe()
        loop.add_reader(fd=reading, callback=int)
        loop.add_writer(fd=writing, callback=int)
        assert loop.remove_reader(fd=reading) and loop.remove_writer(fd=writing)
        loop.set_debug(enabled=False)

    run(new_loop, main)


def case_timer_unusual_delays(new_loop):
    """Huge, infinite, negative and non-float delays are all accepted; None is not."""

    async def main(loop):
        seen = []
        for delay in (math.inf, 1e300, 10**30):
            loop.call_later(delay, seen.append, "never")
        for delay in (-math.inf, -1, False, Fraction(1, 1000)):
            loop.call_later(delay, seen.append, delay)
        await until(lambda: len(seen) == 4, "the timers")
        same(seen, [-math.inf, -1, False, Fraction(1, 1000)])
        for wrong in (None, "1"):
            with raises(TypeError):
                loop.call_later(wrong, int)

    run(new_loop, main)


def case_timer_only_an_infinite_timer_is_pending(new_loop):
    """A loop whose only timer is infinitely far away still sleeps, and wakes for a thread."""
    with contextlib.closing(new_loop()) as loop:
        loop.call_later(math.inf, sys.exit)
        same(loop.run_until_complete(asyncio.to_thread(spin, 0.01)), None)


def case_timer_cancelled_timers_do_not_pile_up(new_loop):
    """Cancelled timers are freed long before their deadline, even behind a live one."""

    async def main(loop):
        loop.call_later(30, int)
        alive = weakref.WeakSet()
        for _ in range(5000):
            handle = loop.call_later(60, int)
            alive.add(handle)
            handle.cancel()
        await turns()
        assert len(alive) < 500, f"{len(alive)} are still held"

    run(new_loop, main)


def case_loop_closed_refuses_work(new_loop):
    """A closed loop raises RuntimeError for new work, and drops what was pending."""
    loop, token = new_loop(), Token()
    alive = weakref.ref(token)
    loop.call_soon(print, token)
    loop.call_later(1, print, token)
    loop.call_soon_threadsafe(print, token)
    timer = loop.call_later(1, int)
    del token
    loop.close()
    loop.close()
    timer.cancel()
    same((alive(), loop.remove_reader(0), loop.time() > 0), (None, False, True))
    for method, *args in (
        (loop.call_soon, int),
        (loop.call_soon_threadsafe, int),
        (loop.call_later, 1, int),
        (loop.add_reader, 0, int),
        (loop.run_in_executor, None, int),
        (loop.run_forever,),
    ):
        with raises(RuntimeError) as caught:
            method(*args)
        same(str(caught[0]), "Event loop is closed")


def case_loop_running_refuses_to_nest_or_close(new_loop):
    """Running it again, running another loop and closing it all fail and do no harm."""

    async def main(loop):
        with contextlib.closing(new_loop()) as other:
            for nested in (loop, other):
                with raises(RuntimeError):
                    nested.run_until_complete(nested.create_future())
        with raises(RuntimeError):
            loop.close()
        await asyncio.sleep(0.001)
        assert asyncio.get_running_loop() is loop and loop.is_running()

    run(new_loop, main)


def case_loop_stopped_before_the_future_completes(new_loop):
    """run_until_complete() raises when stop() gets there first, and can be called again."""
    with contextlib.closing(new_loop()) as loop:
        future = loop.create_future()
        loop.call_soon(loop.stop)
        with raises(RuntimeError):
            loop.run_until_complete(future)
        loop.call_later(0.001, future.set_result, 1)
        same(loop.run_until_complete(future), 1)


def case_loop_instance_can_be_patched(new_loop):
    """Tasks and futures go through a call_soon() or create_future() patched on the instance."""

    async def main(loop):
        with (
            mock.patch.object(loop, "call_soon", wraps=loop.call_soon) as call_soon,
            mock.patch.object(loop, "create_future", wraps=loop.create_future) as create_future,
        ):
            await loop.create_task(asyncio.sleep(0.001))
        assert call_soon.called and create_future.called

    run(new_loop, main)


def case_loop_subclass_overrides_are_used(new_loop):
    """A subclass's call_soon() and call_at() see task steps and call_later()."""
    seen = set()
    with contextlib.closing(new_loop()) as model:

        class Spy(type(model)):
            def call_soon(self, *args, **options):
                seen.add("call_soon")
                return super().call_soon(*args, **options)

            def call_at(self, *args, **options):
                seen.add("call_at")
                return super().call_at(*args, **options)

    with contextlib.closing(Spy()) as loop:
        loop.run_until_complete(asyncio.sleep(0.001))
    same(seen, {"call_soon", "call_at"})


def case_loop_patched_clock_moves_timers(new_loop):
    """Timers follow a time() patched on the loop, which is how tests skip ahead."""

    async def main(loop):
        fired, real = [], loop.time
        loop.call_later(3, fired.append, True)
        with mock.patch.object(loop, "time", lambda: real() + 4):
            await turns()
            same(fired, [True])
            assert loop.call_later(1, int).when() > real() + 4

    run(new_loop, main)


def case_loop_unclosed_is_collected_with_a_warning(new_loop):
    """A forgotten loop with pending work is collected, warns, and frees its descriptors."""
    new_loop().close()
    before, loop = open_fds(), new_loop()
    loop.call_later(60, loop.stop)
    loop.call_soon(loop.stop)
    alive = weakref.ref(loop)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        del loop
        gc.collect()
    assert any("unclosed event loop" in str(item.message) for item in caught)
    caught.clear()  # a warning holds on to its source
    gc.collect()
    same((alive(), open_fds()), (None, before))


def case_loop_restores_async_generator_hooks(new_loop):
    """Generators left suspended are closed at shutdown, and the hooks are put back."""
    kept, closed, hooks = [], [], sys.get_asyncgen_hooks()

    async def numbers():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main(loop):
        kept.append(numbers())
        await anext(kept[0])

    run(new_loop, main)
    same((closed, sys.get_asyncgen_hooks()), ([True], hooks))


def case_loop_default_executor_can_be_replaced(new_loop):
    """to_thread() and getaddrinfo() use the executor given to set_default_executor()."""
    submitted = []

    class Spy(ThreadPoolExecutor):
        def submit(self, *args):
            submitted.append(args)
            return super().submit(*args)

    async def main(loop):
        loop.set_default_executor(Spy())
        await asyncio.to_thread(int)
        await loop.getaddrinfo("localhost", 80)
        same(len(submitted), 2)

    run(new_loop, main)
