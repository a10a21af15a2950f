"""What watch() says of each kind of stall."""

import asyncio
import contextvars
import dataclasses
import functools
import gc
import itertools
import json
import linecache
import logging
import re
import socket
import sys
import threading
import time

import pytest

import pyloop
from pyloop.health import _ledger

request_id = contextvars.ContextVar("request_id")


def stalls_of(main, threshold_ms=50, **options):
    with pyloop.watch(threshold_ms, lambda stall: None, **options) as watch:
        if asyncio.iscoroutine(main):
            pyloop.run(main)
        else:
            pyloop.run_script(main)
    return watch.stalls


def longest(main, **options):
    """A crowded machine may add stalls of its own."""
    return max(stalls_of(main, **options), key=lambda stall: stall.duration_ms)


def source(stall):
    return linecache.getline(stall.filename, stall.lineno)


def sleeping():
    time.sleep(0.2)  # here


def receiving():
    ours, theirs = socket.socketpair()
    ours.settimeout(0.2)
    with ours, theirs, pytest.raises(TimeoutError):
        ours.recv(1)  # here


def looping():
    end = time.thread_time() + 0.15
    while time.thread_time() < end: pass  # here  # fmt: skip  # noqa: E701


def matching():
    re.match(r"(a+)+$", "a" * 22 + "b")  # here


def parsing(text="[" + "1.5e300," * 1_000_000 + "0]"):
    json.loads(text)  # here


@pytest.mark.parametrize(
    ("function", "cause", "holds_gil"),
    [
        (sleeping, "blocking", False),
        (receiving, "blocking", False),
        (looping, "computation", False),
        (matching, "computation", True),
        (parsing, "computation", True),
    ],
)
def test_it_names_the_line_the_task_and_the_request(function, cause, holds_gil):
    async def handler():
        token = request_id.set("r-7")
        function()
        request_id.reset(token)

    async def main():
        await asyncio.create_task(handler(), name="worker")

    stall = longest(main(), context_vars=[request_id])
    assert (stall.filename, stall.function, stall.cause) == (__file__, function.__name__, cause)
    assert "# here" in source(stall)
    assert (stall.task, stall.phase, stall.context) == ("worker", "poll", {"request_id": "r-7"})
    assert stall.callback.endswith("handler")
    assert [frame.name for frame in stall.stack[:2]] == ["handler", function.__name__]
    assert stall.approximate or not holds_gil
    assert stall.cpu_ms > 20 if cause == "computation" else stall.cpu_ms < 100
    assert f"{__file__}:{stall.lineno}" in str(stall)
    assert "# here" in stall.format()


def test_each_stall_of_one_batch_is_reported_once_with_its_own_context():
    def main():
        for name in "abc":
            request_id.set(name)
            pyloop.set_immediate(time.sleep, 0.12)

    stalls = [s for s in stalls_of(main, context_vars=["request_id"]) if s.duration_ms >= 120]
    assert [(s.context["request_id"], s.phase, s.callback) for s in stalls] == [
        (name, "check", "sleep") for name in "abc"
    ]


def test_a_stack_taken_in_time_is_exact():
    assert any(not longest(sleeping).approximate for _ in range(5))


def test_the_line_that_took_longest_is_blamed():
    def main():
        time.sleep(0.06)
        time.sleep(0.3)  # here
        time.sleep(0.03)

    assert "# here" in source(longest(main))


def test_a_late_stack_from_the_next_callback_is_discarded():
    def main():
        pyloop.set_immediate(re.compile(r"(a+)+$").match, "a" * 22 + "b")
        pyloop.set_immediate(sum, range(9))
        pyloop.set_immediate(lambda: time.sleep(0.001))

    stall = longest(main)
    assert (stall.callback, stall.filename, stall.approximate) == ("Pattern.match", None, True)
    assert list(stall.stack) == []


def test_a_callback_that_cancels_itself_keeps_its_name():
    def main():
        def once():
            interval.cancel()
            sleeping()

        interval = pyloop.set_interval(functools.partial(once))

    stall = longest(main)
    assert (stall.callback.rpartition(".")[2], stall.phase) == ("once", "timers")


def test_protocol_callbacks_are_covered():
    class Slow(asyncio.Protocol):
        def __init__(self):
            self.done = asyncio.Event()

        def data_received(self, data):
            time.sleep(0.2)
            self.done.set()

    async def main():
        ours, theirs = socket.socketpair()
        with theirs:
            transport, slow = await asyncio.get_running_loop().create_connection(Slow, sock=ours)
            theirs.send(b"!")
            await slow.done.wait()
            transport.close()

    stall = longest(main())
    assert (stall.function, stall.phase, stall.task) == ("data_received", "poll", None)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks arrived in 3.12")
def test_an_eager_task_is_named_and_not_its_parent():
    async def child():
        request_id.set("child")
        sleeping()

    async def main():
        request_id.set("parent")
        await asyncio.Task(child(), loop=asyncio.get_running_loop(), name="eager", eager_start=True)

    stall = longest(main(), context_vars=[request_id])
    assert (stall.task, stall.context) == ("eager", {"request_id": "child"})


def test_loops_in_several_threads_each_get_their_own_stalls():
    found = {}

    def run(function):
        found[function.__name__] = longest(function).function

    threads = [threading.Thread(target=run, args=[each]) for each in (sleeping, receiving)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {"sleeping": "sleeping", "receiving": "receiving"}


@pytest.mark.parametrize("awaits", [False, True])
def test_a_watch_may_begin_and_end_inside_the_callback_that_stalls(awaits):
    async def main():
        with pyloop.watch(150, lambda stall: None) as watch:
            sleeping()
            if awaits:
                await asyncio.sleep(0)
        return watch.stalls[0]

    stall = pyloop.run(main())
    assert (stall.function, stall.phase) == ("sleeping", "poll")
    assert stall.callback.endswith("main")
    assert stall.duration_ms >= 200


def test_garbage_collection_is_told_apart():
    class Slow:
        def __del__(self):
            time.sleep(0.2)

    def main():
        cycle = Slow()
        cycle.itself = cycle
        del cycle
        gc.collect()

    stall = longest(main)
    assert stall.cause == "garbage_collection"
    assert 200 <= stall.gc_ms <= stall.duration_ms


@pytest.mark.parametrize("schedule", [pyloop.next_tick, pyloop.queue_microtask])
def test_starvation_is_told_apart(schedule):
    def again(left):
        time.sleep(0.001)
        if left:
            schedule(again, left - 1)

    stall = longest(lambda: again(250), threshold_ms=100)
    assert (stall.cause, stall.function) == ("starvation", "again")
    assert stall.callbacks > 50


def test_a_flood_is_told_apart():
    def small():
        time.sleep(0.001)

    stall = longest(lambda: [pyloop.set_immediate(small) for _ in range(250)], threshold_ms=100)
    assert (stall.cause, stall.function, stall.phase) == ("flood", "small", "check")
    assert stall.callback.endswith("small")


def test_waiting_and_turning_are_no_stall():
    async def main():
        await asyncio.sleep(0.45)
        for _ in range(420):
            time.sleep(0.001)
            await asyncio.sleep(0)

    assert stalls_of(main(), threshold_ms=400) == []


def test_on_stall_runs_afterwards_in_the_loops_thread_and_may_fail_or_stop():
    events = []

    def on_stall(stall):
        events.append(threading.current_thread())
        watch.stop()
        raise ValueError("from on_stall")

    def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: events.append(str(context["exception"])))
        pyloop.set_immediate(sleeping)
        sleeping()
        events.append("over")

    with pyloop.watch(150, on_stall) as watch:
        pyloop.run_script(main)
    assert events == ["over", threading.current_thread(), "from on_stall"]


def test_an_exit_from_on_stall_ends_the_run():
    with pyloop.watch(5, lambda stall: sys.exit(3)), pytest.raises(SystemExit):
        pyloop.run_script(lambda: pyloop.set_interval(time.sleep, 1, 0.01))


def test_logging_is_grouped_by_line_and_rate_limited(caplog, monkeypatch):
    def nap():
        time.sleep(0.1)

    def main():
        for _ in range(3):
            pyloop.set_immediate(nap)
        pyloop.set_immediate(monkeypatch.setattr, _ledger, "QUIET_SECONDS", 0)
        pyloop.set_immediate(nap)

    with caplog.at_level(logging.WARNING, "pyloop"), pyloop.watch(80) as watch:
        pyloop.run_script(main)
    first, second = [each for each in caplog.records if each.stall.function == "nap"]
    assert "time.sleep(0.1)" in first.message
    assert "and 2 more" in second.message
    assert (watch.lines[0].count, watch.lines[0].longest.function) == (4, "nap")
    assert "in 4 stalls" in watch.report()
    assert "time.sleep(0.1)" in watch._repr_html_()


def test_memory_is_bounded():
    stall, ledger = longest(sleeping), _ledger.Ledger()
    for lineno in range(1500):
        ledger.add(dataclasses.replace(stall, lineno=lineno, duration_ms=1500 - lineno))
    assert (ledger.count, len(ledger.stalls()), len(ledger.lines())) == (1500, 1000, 256)
    assert ledger.lines()[0].longest.lineno == 0


def test_bad_arguments_are_named(monkeypatch):
    with pytest.raises(ValueError, match="threshold_ms"):
        pyloop.watch(0)
    with pytest.raises(TypeError, match="on_stall"):
        pyloop.watch(on_stall=asyncio.sleep)
    with pytest.raises(TypeError, match="context_vars"):
        pyloop.watch(context_vars=[1])
    monkeypatch.setenv("PYLOOP_WATCH_MS", "soon")
    with pytest.raises(ValueError, match="PYLOOP_WATCH_MS"):
        pyloop.health.watch_from_environment()


@pytest.mark.parametrize(
    "start", [pyloop.watch, pyloop.health.Watch, pyloop.monitor_event_loop_delay]
)
def test_another_kind_of_loop_gets_a_warning(start, monkeypatch):
    async def main():
        with pytest.warns(RuntimeWarning, match="not a pyloop") as caught, start():
            pass
        assert [warning.filename for warning in caught] == [__file__]

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    asyncio.run(main())


def test_starvation_warns_once_with_no_set_up(caplog):
    order = []

    def greedy(end):
        if time.monotonic() < end:
            pyloop.next_tick(greedy, end)
        else:
            order.append("ticks")

    def main():
        pyloop.set_immediate(order.append, "immediate")
        greedy(time.monotonic() + 1.4)

    pyloop.run_script(main)
    [record] = caplog.records
    assert "Ticks have held the loop" in record.message
    assert "greedy" in record.message
    assert order == ["ticks", "immediate"]


def test_each_starving_drain_warns(caplog):
    def main():
        for seconds in (1.05, 1.2):
            pyloop.set_immediate(pyloop.next_tick, pyloop.next_tick, time.sleep, seconds)

    pyloop.run_script(main)
    assert ["Ticks have held the loop" in record.message for record in caplog.records] == [True] * 2


def test_a_sample_at_an_instruction_with_no_line_takes_the_line_before():
    def spin():
        for item in itertools.repeat(0, 20_000_000):
            if item:
                item += 1

    with pyloop.watch(5, lambda stall: None) as watch:
        pyloop.run_script(spin)
    assert 1 <= watch.lines[0].longest.lineno - spin.__code__.co_firstlineno <= 3
