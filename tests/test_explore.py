"""The race explorer: the orders that it finds, those that it must not, and its replays."""

import asyncio
import copy
import itertools
import math
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyloop
from pyloop import fs, mark, next_tick, set_immediate, set_timeout
from pyloop.testing import (
    DeadlockError,
    ReplayError,
    _explored_clock,
    advance,
    explore,
    spend,
)
from pyloop.testing._explored_run import run_once
from pyloop.tracing import UnknownLabelError


def orders(function, **options):
    """The orders of a complete search, as strings."""
    result = explore(function, **options)
    assert result.complete, result
    return {"".join(order) for order in result.orders}


def permutations(labels):
    return {"".join(each) for each in itertools.permutations(labels)}


def timeout_and_immediate(*_):
    set_timeout(mark, 0, "t")
    set_immediate(mark, "i")


def test_timeout_against_immediate():
    assert orders(timeout_and_immediate) == {"ti", "it"}
    assert orders(timeout_and_immediate, max_lag_ms=0.9) == {"it"}
    assert orders(timeout_and_immediate, max_lag_ms=0) == {"it"}
    assert orders(lambda: fs.read_file(__file__, callback=timeout_and_immediate)) == {"it"}
    assert orders(lambda: set_timeout(timeout_and_immediate)) == {"it"}
    assert orders(lambda: set_immediate(timeout_and_immediate)) == {"ti", "it"}


def exercise():
    def timeout():
        mark("2")
        set_immediate(mark, "3")
        next_tick(mark, "4")

    def immediate():
        mark("5")
        next_tick(mark, "6")

    def read(error, data):
        mark("7")
        set_timeout(mark, 0, "8")
        set_immediate(mark, "9")

    set_timeout(timeout, 0)
    set_immediate(immediate)
    fs.read_file(__file__, callback=read)
    pyloop.Promise.resolve(None).then(lambda _: mark("p"))
    next_tick(mark, "n")
    mark("1")


# Worked out from the phases. Node prints the same eight when its callbacks are slowed at random.
EXERCISE_ORDERS = [
    "24563798",
    "24756398",
    "56243798",
    "56247398",
    "56792438",
    "56792483",
    "75692438",
    "75692483",
]


def test_every_order_of_a_mixed_script():
    assert orders(exercise) == {"1np" + rest for rest in EXERCISE_ORDERS}
    result = explore(exercise)
    assert {("2", "5"), ("2", "7"), ("3", "8"), ("5", "7")} <= result.races
    for pair in ["24", "53", "98", "np"]:
        assert tuple(sorted(pair)) not in result.races
        result.assert_always_before(*pair)
    for order, token in result.tokens.items():
        assert explore(exercise, replay=token).orders == {order}


def test_the_clock_is_one_and_monotonic():
    def script():
        for label, delay in zip("abc", (1, 2, 3), strict=True):
            set_timeout(mark, delay, label)

    assert orders(script) == {"abc"}


@pytest.mark.parametrize(("lag", "expected"), [(1.9, {"ba"}), (2.1, {"ab", "ba"})])
def test_time_passes_within_a_callback(lag, expected):
    def script():
        set_timeout(mark, 12, "a")
        set_timeout(mark, 10, "b")

    def with_asyncio():
        loop = asyncio.get_running_loop()
        loop.call_at(loop.time() + 0.012, mark, "a")
        loop.call_later(0.010, mark, "b")

    assert orders(script, max_lag_ms=lag) == orders(with_asyncio, max_lag_ms=lag) == expected


def test_spent_time_counts():
    assert orders(lambda: (timeout_and_immediate(), spend(0.001))) == {"ti"}


def test_a_long_sequence_is_one_run():
    async def main():
        async with asyncio.timeout(3600):
            for _ in range(100):
                await asyncio.sleep(0.001)
                await asyncio.to_thread(int)
            await advance(60)

    def chain(left=30):
        if left:
            fs.stat(__file__, callback=lambda *_: set_timeout(chain, 0, left - 1))

    for result in map(explore, (main, chain)):
        assert (result.runs, result.complete) == (1, True)


def test_pool_jobs_end_in_any_order():
    def script():
        for label in "abc":
            fs.stat(__file__, callback=lambda *_, label=label: mark(label))

    assert orders(script) == permutations("abc")


@pytest.mark.parametrize(
    ("workers", "expected"),
    [(1, {"abc"}), (2, {"abc", "acb", "bac", "bca"}), (3, permutations("abc"))],
)
def test_a_job_cannot_start_before_a_worker_is_free(workers, expected):
    async def main():
        async def job(label):
            mark(await asyncio.get_running_loop().run_in_executor(executor, str, label))

        with ThreadPoolExecutor(workers) as executor:
            await asyncio.gather(*map(job, "abc"))

    assert orders(main) == expected


def test_lookups_are_steered_like_other_jobs():
    async def main():
        async def look_up(label):
            await asyncio.get_running_loop().getaddrinfo("localhost", 80)
            mark(label)

        await asyncio.gather(*map(look_up, "ab"))

    def script():
        for label in "ab":
            pyloop.dns.lookup("localhost", callback=lambda *_, label=label: mark(label))

    assert orders(main) == orders(script) == {"ab", "ba"}


def test_a_thread_may_report_between_two_callbacks():
    def script():
        loop = asyncio.get_running_loop()
        job = loop.run_in_executor(None, int)
        for label in "ab":
            loop.call_soon(lambda label: mark(label.upper() if job.done() else label), label)

    assert orders(script) == {"ab", "aB", "AB"}


def test_sockets_become_ready_in_either_order():
    async def main():
        async def hear(label, ours, theirs):
            reader, writer = await asyncio.open_connection(sock=ours)
            _, peer = await asyncio.open_connection(sock=theirs)
            peer.write(label.encode())
            mark((await reader.read(1)).decode())
            writer.close()
            peer.close()

        await asyncio.gather(hear("a", *socket.socketpair()), hear("b", *socket.socketpair()))

    assert orders(main) == {"ab", "ba"}


def test_a_server_and_its_client_repeat_exactly():
    async def main():
        async def serve(reader, writer):
            writer.write(await reader.readline())
            mark("s")
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1") as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(b"x\n")
            await reader.read()
            mark("c")
            writer.close()

    assert orders(main) == {"sc"}


async def double_booking():
    seats = 1

    async def book(name, delay):
        nonlocal seats
        await asyncio.sleep(delay)
        if seats > 0:
            await asyncio.sleep(0.001)
            seats -= 1
            mark(name)

    await asyncio.gather(book("a", 0.001), book("b", 0.010))
    assert seats == 0, "oversold"


def test_check_then_act_is_found_and_replayed():
    pyloop.run(double_booking(), virtual_time=True)
    with pytest.raises(AssertionError, match="oversold") as raised:
        explore(double_booking)
    token = raised.value.__notes__[0].split("replay='")[1].removesuffix("')")
    with pytest.raises(AssertionError, match="oversold"):
        explore(double_booking, replay=token)
    assert orders(double_booking, max_lag_ms=0.5) == {"a"}


@pytest.mark.parametrize("scope", [asyncio.timeout, anyio.fail_after])
def test_a_timeout_races_only_a_close_result(scope):
    async def main(seconds):
        try:
            if scope is asyncio.timeout:
                async with scope(seconds):
                    await asyncio.sleep(0.1)
            else:
                with scope(seconds):
                    await asyncio.sleep(0.1)
        except TimeoutError:
            mark("t")
        else:
            mark("r")

    assert orders(partial(main, 0.102)) == {"t", "r"}
    assert orders(partial(main, 0.2)) == {"r"}


def test_comparisons_of_the_clock_go_both_ways():
    async def main(scale):
        loop = asyncio.get_running_loop()
        began = loop.time()
        await asyncio.sleep(1)
        elapsed = loop.time() - began
        assert elapsed >= 1 and type(copy.deepcopy(elapsed)) is float
        mark("s" if scale(elapsed) > 1.01 else "f")

    assert orders(partial(main, lambda seconds: seconds)) == {"s", "f"}
    assert "loop.time()" in explore(partial(main, lambda seconds: seconds * 2)).gaps[0]


KINDS = ["timeout", "timer", "immediate", "soon", "tick", "stat", "thread", "clear", "refresh"]
STEPS = st.lists(
    st.tuples(st.sampled_from(KINDS), st.integers(0, 3), st.integers(-1, 2)), min_size=2, max_size=4
)


def script_of(steps):
    """Each step is scheduled by an earlier one, or by the main script."""

    def script():
        loop, timeouts = asyncio.get_running_loop(), []

        def run(index, *_):
            mark(str(index))
            for child, (kind, delay, parent) in enumerate(steps):
                if min(parent, child - 1) == index:
                    start(kind, delay, partial(run, child))

        def start(kind, delay, callback):
            {
                "timeout": lambda: timeouts.append(set_timeout(callback, delay)),
                "timer": lambda: loop.call_later(delay / 1000, callback),
                "immediate": lambda: set_immediate(callback),
                "soon": lambda: loop.call_soon(callback),
                "tick": lambda: next_tick(callback),
                "stat": lambda: fs.stat(__file__, callback=callback),
                "thread": lambda: loop.run_in_executor(None, int).add_done_callback(callback),
                "clear": lambda: timeouts and timeouts.pop(0).cancel(),
                "refresh": lambda: timeouts and timeouts.pop(0).refresh(),
            }[kind]()

        run(-1)

    return script


@settings(max_examples=20)
@given(STEPS, st.sampled_from([0.7, 2]))
def test_no_random_timing_escapes_a_complete_search(steps, lag_ms):
    script, chance = script_of(steps), random.Random(0)
    result = explore(script, max_lag_ms=lag_ms, max_runs=100)
    assert result.complete or result.runs == 100, result

    def choose(point, low, high):
        return chance.choice([low, low, high, chance.randint(low, high)])

    for _ in range(20 if result.complete else 0):
        assert run_once(script, round(lag_ms * 100_000), {}, choose).order in result.orders


def test_a_search_that_is_cut_short_says_so_and_follows_its_seed():
    first, again, other = (explore(exercise, max_runs=6, seed=seed) for seed in (1, 1, 2))
    assert first.tokens == again.tokens != other.tokens
    assert (first.runs, first.complete) == (6, False)
    with pytest.raises(AssertionError, match=r"incomplete.*max_runs=6"):
        first.assert_always_before("2", "4")


def test_a_failed_assertion_gives_the_order_and_its_token():
    result = explore(timeout_and_immediate)
    assert result.races == {("i", "t")}
    assert str(result).endswith("complete\n  i t\n  t i\nRaces: i / t")
    with pytest.raises(AssertionError, match=f"(?s)t i.*{result.tokens['t', 'i']}"):
        result.assert_always_before("i", "t")
    with pytest.raises(UnknownLabelError, match="'x'"):
        result.assert_always_before("i", "x")


def test_a_notebook_shows_labels_as_text():
    page = explore(lambda: mark("<b>a</b>"))._repr_html_()
    assert "&lt;b&gt;a" in page and "<b>a" not in page


def test_repeated_labels_are_no_race():
    assert explore(lambda: [mark(label) for label in "abab"]).races == set()


def test_a_replay_can_be_traced_and_must_not_diverge():
    token = explore(timeout_and_immediate).tokens["t", "i"]
    with pyloop.trace() as trace:
        assert not explore(timeout_and_immediate, replay=token).complete
    assert trace.marks == ["t", "i"]
    with pytest.raises(ReplayError, match="diverged"):
        explore(exercise, replay=token)


def test_a_spin_that_awaits_a_timer_ends():
    async def main():
        timer = asyncio.ensure_future(asyncio.sleep(0.05))
        while not timer.done():
            await asyncio.sleep(0)
        mark("a")

    assert explore(main, max_runs=3).orders == {("a",)}


def test_state_that_outlives_a_run_makes_the_search_incomplete():
    calls = itertools.count()
    result = explore(lambda: (next(calls) and next_tick(int), timeout_and_immediate()))
    assert "does not behave the same" in result.gaps[0]


def test_work_that_it_cannot_steer_makes_the_search_incomplete():
    async def main():
        async with asyncio.timeout(60):
            mark(await anyio.to_thread.run_sync(str, "a"))

    result = explore(main)
    assert result.orders == {("a",)} and "anyio worker" in result.gaps[0]


def test_a_silent_peer_outside_the_loop_makes_the_search_incomplete():
    async def main():
        ours, theirs = socket.socketpair()
        with theirs:
            _, writer = await asyncio.open_connection(sock=ours)
            await asyncio.sleep(0)
            writer.close()

    assert "outside peer" in explore(main).gaps[0]


@pytest.mark.parametrize("submit", [asyncio.to_thread, pyloop.queue_work])
def test_a_job_that_waits_for_the_loop_ends_the_search(submit, monkeypatch):
    monkeypatch.setattr(_explored_clock, "PATIENCE_S", 0.02)

    async def main():
        event = threading.Event()
        asyncio.get_running_loop().call_later(0.03, event.set)
        mark(str(await submit(event.wait)))

    result = explore(main)
    assert (result.orders, result.gaps) == ({("True",)}, (_explored_clock.STALLED,))


def test_errors_and_deadlocks_are_raised():
    async def fails():
        await asyncio.to_thread(int, "x")

    async def hangs():
        await asyncio.Event().wait()

    with pytest.raises(ValueError, match="invalid literal"):
        explore(fails)
    with pytest.raises(DeadlockError, match="in hangs"):
        explore(hangs)
    with pytest.raises(TypeError, match="returns a coroutine"):
        explore(lambda: hangs())


@pytest.mark.parametrize(
    "options",
    [{"max_lag_ms": -1}, {"max_lag_ms": math.nan}, {"max_runs": 0}, {"replay": "nonsense"}],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=r"max_|token"):
        explore(int, **options)


@pytest.mark.parametrize("submit", [asyncio.to_thread, pyloop.queue_work])
def test_a_slow_job_takes_its_real_time(submit):
    async def main():
        loop = asyncio.get_running_loop()
        loop.call_later(0.05, mark, "timer")
        loop.call_later(60, mark, "late timer")
        await submit(time.sleep, 0.25)
        mark("job")

    result = explore(main)
    assert (result.orders, result.complete) == ({("timer", "job")}, True)
    assert explore(main, replay=result.tokens["timer", "job"]).orders == result.orders


def test_a_job_that_was_slow_only_once_is_quick():
    delays = iter([0.1])

    async def main():
        asyncio.get_running_loop().call_later(0.05, mark, "timer")
        await asyncio.to_thread(time.sleep, next(delays, 0))
        mark("job")

    assert ("job",) in explore(main, max_lag_ms=1).orders


@pytest.mark.parametrize("start", ["callback", "task"])
def test_an_error_that_asyncio_would_only_log_is_raised(start):
    async def fail():
        raise ZeroDivisionError

    async def main():
        if start == "task":
            asyncio.get_running_loop().create_task(fail())
        else:
            asyncio.get_running_loop().call_soon(lambda: 1 / 0)
        await asyncio.sleep(1)

    with pytest.raises(ZeroDivisionError) as caught:
        explore(main)
    assert "replay=" in caught.value.__notes__[0]
