"""Assertions on traces: when they pass, and what they say when they do not."""

import asyncio
import functools
import re
import time

import pytest

import pyloop
from pyloop.tracing import IncompleteTraceError, UnknownLabelError, mark, trace


def expire():
    mark("expired")


def check():
    mark("check")
    pyloop.next_tick(mark, "tick")
    pyloop.set_immediate(mark, "later")


def script():
    pyloop.set_immediate(check)
    pyloop.set_timeout(expire, 1000).cancel()
    pyloop.set_timeout(mark, 1000, "direct").cancel()
    mark("main")


@pytest.fixture(scope="module")
def t():
    with trace() as recording:
        pyloop.run_script(script)
    return recording


def failure(assertion, *args):
    """The message's lines, with single spaces."""
    with pytest.raises(AssertionError) as caught:
        assertion(*args)
    return [" ".join(line.split()) for line in str(caught.value).splitlines()]


def at(function, offset):
    return f"test_assertions.py:{function.__code__.co_firstlineno + offset}"


def test_true_claims_pass(t):
    t.assert_order("main", "check", "tick", "later")
    t.assert_before("main", "tick", "later")
    t.assert_phase("tick", "check")
    t.assert_phase("main", pyloop.Phase.MAIN)
    t.assert_same_iteration("check", "tick")
    for what in ("expired", "direct", "expire", expire, functools.partial(expire)):
        t.assert_never_ran(what)
    t.assert_no_callback_longer_than(60_000)


def test_a_wrong_order_is_shown_beside_the_right_one(t):
    assert failure(t.assert_order, "main", "check", "later", "tick") == [
        "the order differs from mark 3 on; expected 4 marks and got 4:",
        "# expected actual iter phase queue callback scheduled at",
        "1 main main 0 main main script",
        f"2 check check 1 check immediate check {at(script, 1)}",
        f"> 3 later tick 1 check tick mark('tick') {at(check, 2)}",
        f"> 4 tick later 2 check immediate mark('later') {at(check, 3)}",
    ]


def test_the_exact_order_allows_nothing_missing_or_extra(t):
    assert failure(t.assert_order, "main", "check", "tick")[-1].startswith("> 4 - later")
    assert failure(t.assert_order, *t.marks, "main")[-1] == "> 5 main -"


def test_a_long_order_is_shown_where_it_differs():
    labels = [str(number) for number in range(5000)]
    with trace() as t:
        pyloop.run_script(lambda: list(map(mark, labels)))
    labels[3000], labels[3001] = labels[3001], labels[3000]
    lines = failure(t.assert_order, *labels)
    assert len(lines) < 50
    assert [line.split()[2] for line in lines if line.startswith(">")] == ["3001", "3000"]


def test_other_false_claims_explain_themselves(t):
    tick = f"tick 1 check tick mark('tick') {at(check, 2)}"
    for headline, *claim in [
        ("expected 'later' before 'tick'", t.assert_before, "main", "later", "tick"),
        ("expected 'tick' in the poll phase, but it came in check", t.assert_phase, "tick", "poll"),
        ("expected 'tick', 'later' in one iteration", t.assert_same_iteration, "tick", "later"),
        ("expected 'tick' never to run", t.assert_never_ran, "tick"),
    ]:
        lines = failure(*claim)
        assert lines[0].startswith(headline)
        assert tick in lines
    for what in (check, "script"):
        assert "never to run, but it did" in failure(t.assert_never_ran, what)[0]


def test_a_repeated_label_must_meet_the_claim_every_time():
    def main():
        mark("A")
        mark("B")
        pyloop.set_immediate(mark, "A")

    with trace() as t:
        pyloop.run_script(main)
    assert failure(t.assert_before, "A", "B")
    assert failure(t.assert_before, "B", "B")
    assert failure(t.assert_phase, "A", "main")
    assert failure(t.assert_same_iteration, "A", "B")


def test_equal_iteration_numbers_of_two_loops_are_not_one_iteration():
    with trace() as t:
        pyloop.run_script(mark, "A")
        pyloop.run_script(mark, "B")
        mark("C")
        mark("D")
    assert failure(t.assert_same_iteration, "A", "B")
    assert failure(t.assert_same_iteration, "C", "D")
    assert "outside the loop" in failure(t.assert_phase, "C", "main")[0]


CLAIMS = [
    ("assert_order", "main", "check", "tikc", "later"),
    ("assert_before", "main", "tikc"),
    ("assert_phase", "tikc", "check"),
    ("assert_same_iteration", "check", "tikc"),
    ("assert_never_ran", "tikc"),
]


@pytest.mark.parametrize("claim", CLAIMS)
def test_an_unknown_label_is_an_error(t, claim):
    with pytest.raises(UnknownLabelError, match=r"'tikc'.*did you mean 'tick'"):
        getattr(t, claim[0])(*claim[1:])


def test_the_asserting_coroutine_cannot_vouch_for_its_own_misspelling():
    async def worker():
        await asyncio.sleep(100)
        mark("finished")

    async def main():
        with trace() as t:
            task = asyncio.create_task(worker())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            t.assert_never_ran("finished")
            with pytest.raises(UnknownLabelError):
                t.assert_never_ran("finsihed")

    pyloop.run(main())


def test_functions_of_one_name_are_told_apart():
    ran, cancelled, unscheduled = [
        lambda: 1,
        lambda: 2,
        lambda: 3,
    ]
    with trace() as t:
        pyloop.run_script(lambda: (pyloop.next_tick(ran), pyloop.set_immediate(cancelled).cancel()))
    t.assert_never_ran(cancelled)
    assert "but it did" in failure(t.assert_never_ran, ran)[0]
    with pytest.raises(UnknownLabelError):
        t.assert_never_ran(unscheduled)


@pytest.mark.parametrize("claim", [*CLAIMS, ("assert_no_callback_longer_than", 60_000)])
def test_an_incomplete_trace_passes_nothing(claim):
    with trace(limit=8) as t:
        pyloop.run_script(script)
    with pytest.raises(IncompleteTraceError, match="limit of 8"):
        getattr(t, claim[0])(*claim[1:])


def test_a_long_callback_is_named_even_while_it_runs():
    def slow(t):
        time.sleep(0.03)
        lines = failure(t.assert_no_callback_longer_than, 20)
        assert float(re.search(r"but \w+ took ([\d.]+) ms", lines[0])[1]) >= 30
        assert any("immediate slow test_assertions.py" in line for line in lines)
        mark("checked")

    with trace() as t:
        pyloop.run_script(lambda: pyloop.set_immediate(slow, t))
    assert t.marks == ["checked"]
    assert failure(t.assert_no_callback_longer_than, 20)


def test_a_trace_of_another_kind_of_loop_vouches_for_nothing():
    with trace() as t:
        asyncio.run(asyncio.sleep(0))
    with pytest.raises(IncompleteTraceError, match="did the code run on pyloop"):
        t.assert_no_callback_longer_than(1000)


@pytest.mark.parametrize(
    ("error", "claim"),
    [
        (TypeError, ("assert_order",)),
        (TypeError, ("assert_order", ["main"])),
        (TypeError, ("assert_before", "main")),
        (TypeError, ("assert_same_iteration", "main")),
        (TypeError, ("assert_never_ran", None)),
        (ValueError, ("assert_phase", "main", "timer")),
        (ValueError, ("assert_no_callback_longer_than", float("nan"))),
    ],
)
def test_claims_that_mean_nothing_are_refused(t, error, claim):
    with pytest.raises(error):
        getattr(t, claim[0])(*claim[1:])


def test_virtual_time_does_not_hide_a_blocking_call():
    with trace() as t:
        pyloop.run_script(time.sleep, 0.03, virtual_time=True)
    assert t.events[0].duration_ms == 0
    assert "but sleep took" in failure(t.assert_no_callback_longer_than, 20)[0]
