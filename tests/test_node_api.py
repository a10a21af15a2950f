"""Node's scheduling calls, and when a script ends."""

import asyncio
import contextvars
import socket
import subprocess
import time
import warnings

import pytest
from support import python

import pyloop
from pyloop import next_tick, queue_microtask, set_immediate, set_interval, set_timeout


def order(script):
    """Run `script(note)` and return what it noted."""
    seen = []
    pyloop.run_script(script, seen.append)
    return seen


def test_each_callback_runs_in_its_phase():
    def script(note):
        def phase(name):
            note((name, pyloop.current_phase()))

        def in_poll():
            phase("soon")
            set_timeout(phase, 0, "timeout")
            pyloop._core.queue_close(phase, "close")
            set_immediate(phase, "immediate")
            pyloop._core.queue_pending(phase, "pending")
            next_tick(phase, "tick")

        phase("main")
        asyncio.get_running_loop().call_soon(in_poll)

    assert order(script) == [
        ("main", "main"),
        ("soon", "poll"),
        ("tick", "poll"),
        ("pending", "pending"),
        ("immediate", "check"),
        ("close", "close"),
        ("timeout", "timers"),
    ]


def test_tick_from_a_microtask_waits_for_all_microtasks():
    def script(note):
        queue_microtask(lambda: (note("m1"), next_tick(note, "t2"), queue_microtask(note, "m3")))
        queue_microtask(note, "m2")
        next_tick(note, "t1")

    assert order(script) == ["t1", "m1", "m2", "m3", "t2"]


def test_ticks_drain_after_each_task_step():
    async def main():
        seen = []

        async def step(name):
            next_tick(seen.append, f"tick {name}")
            seen.append(name)

        await asyncio.gather(step("a"), step("b"))
        return seen

    assert pyloop.run(main()) == ["a", "tick a", "b", "tick b"]


def test_a_list_runs_all_its_due_timers_first():
    def script(note):
        set_timeout(note, 10, "A")
        set_timeout(note, 15, "B")
        time.sleep(0.012)
        set_timeout(note, 10, "C")
        time.sleep(0.02)

    assert order(script) == ["A", "C", "B"]


@pytest.mark.parametrize(("delay", "least_ms"), [(0, 1), (0.2, 1), (2, 2), (3.9, 3), (True, 1)])
def test_timer_is_never_early(delay, least_ms):
    def script(note):
        for _ in range(30):
            set_timeout(lambda at: note(time.monotonic() - at), delay, time.monotonic())

    assert min(order(script)) >= least_ms / 1000


@pytest.mark.parametrize("delay", [2**31, float("inf"), 10**400])
def test_overflow_warns_every_time_and_fires_at_once(delay):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        assert order(lambda note: [set_timeout(note, delay, n) for n in range(2)]) == [0, 1]
    assert [each.category for each in caught] == [pyloop.TimeoutOverflowWarning] * 2
    assert "loop.call_later" in str(caught[0].message) and caught[0].filename == __file__


def test_negative_and_nan_delays_warn_once_each():
    code = """
        import pyloop
        pyloop.run_script(lambda: [pyloop.set_timeout(print, d, "x") for d in (-1, -2, *[1e999 * 0] * 2)])
    """  # noqa: E501
    done = python(code)
    assert done.stdout == "x\n" * 4
    assert done.stderr.count("TimeoutNegativeWarning") == done.stderr.count("NaNWarning") == 1


def test_interval_runs_until_cleared_by_number():
    def script(note):
        runs = iter(range(10))

        def tick():
            note(run := next(runs))
            if run == 2:
                pyloop.clear_interval(number)

        number = int(set_interval(tick, delay_ms=1))
        pyloop.clear_timeout(None)
        pyloop.clear_timeout(number + 1)

    assert order(script) == [0, 1, 2]


def test_refresh_revives_a_fired_timer_but_not_a_cleared_one():
    def script(note):
        fired, cleared = set_timeout(note, 1, "fired"), set_timeout(note, 1, "cleared")
        cleared.cancel()
        set_timeout(lambda: set_immediate(lambda: (fired.refresh(), cleared.refresh())), 1)

    assert order(script) == ["fired", "fired"]


def test_immediates_run_as_a_snapshot_and_can_be_cleared():
    def script(note):
        def first():
            note(handle.has_ref())
            pyloop.clear_immediate(second)
            set_immediate(note, "next iteration")
            asyncio.get_running_loop().call_soon(note, "poll")

        handle, second = set_immediate(first), set_immediate(note, "cleared")
        set_immediate(note, "third")

    assert order(script) == [False, "third", "poll", "next iteration"]


def test_unreferenced_work_runs_only_while_something_else_is_alive():
    def alone(note):
        set_timeout(note, 1, "timeout").unref()
        set_immediate(note, "immediate").unref()
        time.sleep(0.005)

    def accompanied(note):
        alone(note)
        set_timeout(note, 5, "last").unref().ref()

    assert order(alone) == []
    assert sorted(order(accompanied)) == ["immediate", "last", "timeout"]


def test_active_resources():
    def script(note):
        set_immediate(lambda: note(pyloop.active_resources()))
        set_timeout(int, 1).unref()
        timer = set_timeout(int, 60_000)
        note(pyloop.active_resources())
        set_immediate(timer.cancel)
        set_immediate(set_timeout, lambda: note(pyloop.active_resources()))

    assert order(script) == [
        ["Timeout", "Immediate"],
        ["Timeout", "Immediate", "Immediate"],
        ["Timeout"],
    ]


def test_asyncio_work_keeps_a_script_alive():
    async def child(note):
        process = await asyncio.create_subprocess_exec("sleep", "0.02", stdout=subprocess.DEVNULL)
        note(await process.wait())

    for start in (
        lambda loop, note: loop.call_later(0.01, note, 0),
        lambda loop, note: loop.create_task(child(note)),
        lambda loop, note: loop.run_in_executor(None, time.sleep, 0.02).add_done_callback(
            lambda _: note(0)
        ),
    ):
        assert order(lambda note, start=start: start(asyncio.get_running_loop(), note)) == [0]


def test_server_and_transport_keep_a_script_alive():
    def script(note):
        loop = asyncio.get_running_loop()

        class Once(asyncio.Protocol):
            def connection_made(self, transport):
                transport.pause_reading()
                serving.result().close()
                set_timeout(lambda: (note(pyloop.active_resources()), transport.close()), 5).unref()

            def connection_lost(self, error):
                note("lost")

        def dial():
            socket.create_connection(serving.result().sockets[0].getsockname()).close()

        serving = loop.create_task(loop.create_server(Once, "127.0.0.1", 0))
        serving.add_done_callback(lambda _: set_timeout(dial, 5).unref())

    assert order(script) == [["Transport"], "lost"]


def test_futures_and_signal_handlers_do_not_keep_a_script_alive():
    code = """
        import asyncio, pyloop
        def script():
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(10, print)
            loop.call_later(600, print).cancel()
            return loop.create_future()
        print(pyloop.run_script(script).done())
    """
    assert python(code).stdout == "False\n"


def test_before_exit_repeats_only_after_referenced_work():
    def script(note):
        rounds = iter([lambda: set_timeout(note, 1, "timer"), lambda: next_tick(note, "tick")])
        pyloop.on_before_exit(lambda: (note("empty"), next(rounds)()))

    assert order(script) == ["empty", "timer", "empty", "tick"]


def test_uncaught_exception_ends_the_script_and_drops_its_work():
    seen = []

    async def task():
        try:
            await asyncio.sleep(60)
        finally:
            seen.append("cleaned up")

    def fail():
        next_tick(seen.append, "tick")
        set_immediate(seen.append, "immediate")
        raise KeyError("cause")

    def script():
        seen.append(asyncio.get_running_loop().create_task(task()).done())
        set_immediate(fail)

    with pytest.raises(KeyError, match="cause"):
        pyloop.run_script(script)
    assert seen == [False, "cleaned up"]


def test_exception_handler_keeps_the_script_going():
    def script(note):
        asyncio.get_running_loop().set_exception_handler(lambda *_: note("handled"))
        set_immediate(lambda: (next_tick(note, "tick"), 1 / 0))
        set_immediate(note, "next")

    assert order(script) == ["handled", "tick", "next"]


def test_callbacks_run_in_a_copy_of_their_context():
    label = contextvars.ContextVar("label")

    def script(note):
        for schedule in (next_tick, queue_microtask, set_immediate, set_timeout):
            label.set(schedule.__name__)
            schedule(lambda: (note(label.get()), label.set("changed")))

    assert sorted(order(script)) == ["next_tick", "queue_microtask", "set_immediate", "set_timeout"]


def test_run_drops_node_timers():
    async def main():
        set_interval(pytest.fail, 60_000)
        return "result"

    assert pyloop.run(main()) == "result"


@pytest.mark.parametrize("call", [next_tick, queue_microtask, set_immediate, set_timeout])
def test_misuse_is_named(call):
    with pytest.raises(RuntimeError, match=rf"{call.__name__}\(\).*pyloop.run\(.*run_script\("):
        call(int)
    with pytest.raises(TypeError, match="callable object was expected"):
        pyloop.run_script(call, 3)
    with pytest.raises(TypeError, match="missing required argument 'callback'"):
        pyloop.run_script(call)


def test_wrong_types_are_named():
    with pytest.raises(TypeError, match="number for 'delay_ms', not str"):
        pyloop.run_script(set_timeout, int, "5")
    with pytest.raises(TypeError, match=r"Timeout or None, not pyloop\.Immediate"):
        pyloop.run_script(lambda: pyloop.clear_timeout(set_immediate(int)))
    with pytest.raises(TypeError, match=r"use pyloop\.run\(\)"):
        pyloop.run_script(asyncio.sleep, 0)
    with pytest.raises(RuntimeError, match="from a running event loop"):
        pyloop.run_script(pyloop.run_script, int)


def test_reused_handles_have_the_type_of_their_new_use():
    async def main():
        loop, kinds = asyncio.get_running_loop(), set()
        for schedule in (set_immediate, loop.call_soon) * 3:
            kinds.update((schedule.__name__, type(schedule(int)).__name__) for _ in range(10))
            await asyncio.sleep(0)
        return kinds

    assert pyloop.run(main()) == {("set_immediate", "Immediate"), ("call_soon", "Handle")}
