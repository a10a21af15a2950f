"""Callback order, stopping, tasks and task factories."""

import asyncio
import contextlib
import contextvars
import os
import signal
import socket
import subprocess
import sys
import threading
import unittest

from _support import connection, needs_python, raises, run, same, spin, tcp_pair, turns


def case_order_stop_defers_new_callbacks(new_loop):
    """Callbacks scheduled by the batch that calls stop() wait for the next run."""
    seen = []

    def first():
        loop.stop()
        loop.call_soon(seen.append, "next run")

    with contextlib.closing(new_loop()) as loop:
        loop.call_soon(first)
        loop.call_soon(seen.append, "same batch")
        loop.run_forever()
        same(seen, ["same batch"])
        loop.run_until_complete(asyncio.sleep(0))
        same(seen, ["same batch", "next run"])


def case_order_stop_before_run_polls_once(new_loop):
    """stop() followed by run_forever() runs ready callbacks and ready I/O, then returns."""
    seen = []
    near, far = socket.socketpair()
    with near, far, contextlib.closing(new_loop()) as loop:
        far.send(b"x")
        loop.add_reader(near.fileno(), lambda: seen.append(near.recv(1)))
        loop.call_soon(seen.append, b"soon")
        loop.stop()
        loop.run_forever()
        same(sorted(seen), [b"soon", b"x"])


def case_order_expired_timeout_cancels_at_first_await(new_loop):
    """A timeout that has already passed interrupts even sleep(0)."""

    async def main(loop):
        for delay in (0, -1):
            with raises(TimeoutError):
                async with asyncio.timeout(delay):
                    await asyncio.sleep(0)

    run(new_loop, main)


def case_order_loop_runs_again_after_system_exit(new_loop):
    """A loop that SystemExit escaped from can still run clean-up code."""

    async def leave():
        sys.exit(3)

    with contextlib.closing(new_loop()) as loop:
        with raises(SystemExit):
            loop.run_until_complete(leave())
        same(loop.run_until_complete(asyncio.sleep(0.01, "done")), "done")


def case_task_eager_factory(new_loop):
    """asyncio.eager_task_factory starts tasks at once, including in a TaskGroup."""
    needs_python(3, 12)

    async def main(loop):
        started = []

        async def work(number):
            started.append(number)
            await asyncio.sleep(0)

        loop.set_task_factory(asyncio.eager_task_factory)
        async with asyncio.TaskGroup() as group:
            group.create_task(work(1))
            group.create_task(work(2))
            same(started, [1, 2])

    run(new_loop, main)


def case_task_factory_receives_keywords(new_loop):
    """create_task() hands the name and unknown keywords to the task factory."""
    needs_python(3, 14)

    async def main(loop):
        seen = []

        def factory(loop, coro, *, priority=None, **options):
            seen.append((options.get("name"), priority))
            return asyncio.Task(coro, loop=loop, **options)

        loop.set_task_factory(factory)
        await loop.create_task(asyncio.sleep(0), name="job", priority=5)
        same(seen, [("job", 5)])

    run(new_loop, main)


def case_order_within_one_turn(new_loop):
    """A turn runs ready callbacks, then I/O, then timers; what they schedule waits."""
    seen = []

    def note(name):
        seen.append(name)
        loop.call_soon(seen.append, f"after {name}")

    near, far = socket.socketpair()
    with near, far, contextlib.closing(new_loop()) as loop:
        far.send(b"x")
        loop.call_later(0, note, "timer")
        loop.add_reader(near, lambda: note(near.recv(1).decode()))
        loop.call_soon(note, "soon")
        loop.run_until_complete(turns())
    same(seen, ["soon", "x", "timer", "after soon", "after x", "after timer"])


def case_order_threadsafe_shares_the_queue(new_loop):
    """call_soon_threadsafe() keeps its place among call_soon() callbacks, from any thread."""

    async def main(loop):
        seen = []
        loop.call_soon(seen.append, 0)
        loop.call_soon_threadsafe(seen.append, 1)
        loop.call_soon(seen.append, 2)
        thread = threading.Thread(target=loop.call_soon_threadsafe, args=(seen.append, 3))
        thread.start()
        thread.join()
        loop.call_soon(seen.append, 4)
        await asyncio.sleep(0)
        same(seen, [0, 1, 2, 3, 4])

    run(new_loop, main)


def case_order_busy_loop_starves_nothing(new_loop):
    """Timers, I/O, threads and signals all get through a task that never stops yielding."""

    async def main(loop):
        seen = set()
        near, far = socket.socketpair()
        with near, far:
            loop.add_reader(near, seen.add, "reader")
            loop.add_signal_handler(signal.SIGUSR1, seen.add, "signal")
            await turns(5000)
            loop.call_later(0.001, seen.add, "timer")
            loop.run_in_executor(None, loop.call_soon_threadsafe, seen.add, "thread")
            far.send(b"x")
            signal.raise_signal(signal.SIGUSR1)
            while len(seen) < 4:
                await asyncio.sleep(0)
            loop.remove_reader(near)

    run(new_loop, main)


def case_order_result_in_time_beats_the_timeout(new_loop):
    """Data that came while the loop was blocked is seen before a timer that also came due."""

    async def main(loop):
        async with connection(loop) as (_, protocol, peer):
            seen = loop.create_future()
            loop.call_later(0.001, lambda: seen.set_result(bytes(protocol.data)))
            peer.send(b"in time")
            spin(0.005)
            same(await seen, b"in time")

    run(new_loop, main)


def case_task_name_context_and_registry(new_loop):
    """create_task() makes a real, registered Task, and refuses what is not a coroutine."""

    async def main(loop):
        context = contextvars.Context()
        task = loop.create_task(turns(), name=5, context=context)
        same((type(task), task.get_name(), task.get_loop()), (asyncio.Task, "5", loop))
        same(asyncio.all_tasks(), {task, asyncio.current_task()})
        same(type(loop.create_future()), asyncio.Future)
        for call in (loop.create_task, loop.set_task_factory):
            with raises(TypeError):
                call(5)
        await task

    run(new_loop, main)


def case_task_two_argument_factory(new_loop):
    """A factory that takes only (loop, coro) works while no keyword is given."""

    class Special(asyncio.Task):
        pass

    async def main(loop):
        loop.set_task_factory(lambda loop, coro: Special(coro, loop=loop))
        task = loop.create_task(turns())
        loop.set_task_factory(None)
        same((type(task), await task, loop.get_task_factory()), (Special, None, None))

    run(new_loop, main)


def case_task_call_graph(new_loop):
    """The call graph of a task that waits on the network leads back to its awaiter."""
    needs_python(3, 14)

    async def main(loop):
        near, far = tcp_pair()
        reader, writer = await asyncio.open_connection(sock=near)

        async def inner():
            return await reader.read(1)

        async def outer():
            return await child

        child, parent = loop.create_task(inner()), loop.create_task(outer())
        await turns()
        graph = asyncio.capture_call_graph(child)
        assert "inner" in [entry.frame.f_code.co_name for entry in graph.call_stack]
        same([waiter.future for waiter in graph.awaited_by], [parent])
        far.close()
        await parent
        writer.close()

    run(new_loop, main)


def case_task_is_listed_by_asyncio_ps(new_loop):
    """`python -m asyncio ps` sees the tasks from outside."""
    needs_python(3, 14)

    async def main(loop):
        asyncio.current_task().set_name("look-for-me")
        command = [sys.executable, "-m", "asyncio", "ps", str(os.getpid())]
        listing = subprocess.run(command, capture_output=True, text=True)
        if "permission" in (listing.stdout + listing.stderr).lower():
            raise unittest.SkipTest("may not read another process's memory")
        assert "look-for-me" in listing.stdout, listing

    run(new_loop, main)
