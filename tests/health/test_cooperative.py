"""Slicing long work by time."""

import asyncio
import itertools

import pytest

import pyloop
from pyloop.health import _cooperative


@pytest.fixture
def work(monkeypatch):
    """Items are their own cost in milliseconds, on a clock that nothing else moves."""
    done = []
    monkeypatch.setattr(_cooperative, "perf_counter", lambda: sum(n for n, _ in done) / 1000)

    def do(cost):
        done.append((cost, pyloop.loop_stats().iterations))

    do.slices = lambda: [
        [cost for cost, _ in group] for _, group in itertools.groupby(done, lambda item: item[1])
    ]
    return do


COSTS = [4, 4, 30, 9, 9, 1, 1, 1, 1, 4, 2]
SLICES = [[4, 4], [30], [9], [9], [1, 1, 1, 1, 4], [2]]


def test_async_for_slices_by_time_and_not_by_count(work):
    async def main():
        async for cost in pyloop.cooperative(COSTS):
            work(cost)

    pyloop.run(main())
    assert work.slices() == SLICES


def test_for_each_slices_by_time_in_the_check_phase(work):
    seen = set()

    def step(cost):
        seen.add(pyloop.current_phase())
        work(cost)

    pyloop.run_script(lambda: pyloop.cooperative(iter(COSTS)).for_each(step).then(seen.add))
    assert (work.slices(), seen) == (SLICES, {"check", None})


@pytest.mark.parametrize("style", ["async for", "for_each"])
def test_concurrent_work_shares_the_budget(work, style):
    async def job():
        if style == "for_each":
            await pyloop.cooperative([0.5] * 100).for_each(work)
        else:
            async for cost in pyloop.cooperative([0.5] * 100):
                work(cost)

    async def main():
        await asyncio.gather(*(job() for _ in range(5)))

    pyloop.run(main())
    turns = list(map(sum, work.slices()))
    assert sum(turns) == 250 and 5 < max(turns) < 15


@pytest.mark.parametrize("run", [pyloop.run, asyncio.run])
def test_a_timer_that_fell_due_runs_before_the_next_slice(run):
    async def main():
        order = []
        async for item in pyloop.cooperative("ab", budget_ms=0):
            order.append(item)
            asyncio.get_running_loop().call_later(0, order.append, "timer")
        return order

    assert run(main()) == ["a", "timer", "b", "timer"]


def test_it_works_inside_an_async_function():
    @pyloop.async_function
    async def collect():
        return [item async for item in pyloop.cooperative(range(3), 0)]

    results = []
    pyloop.run_script(lambda: collect().then(results.append))
    assert results == [[0, 1, 2]]


def test_endless_work_can_be_cancelled():
    async def main():
        async with asyncio.timeout(0.02):
            async for _ in pyloop.cooperative(itertools.count(), 1):
                pass

    with pytest.raises(TimeoutError):
        pyloop.run(main())


def test_an_error_rejects_the_promise_and_ends_the_work():
    items = iter([1, 0, 2])

    async def main():
        await pyloop.cooperative(items).for_each(lambda item: 1 / item)

    with pytest.raises(ZeroDivisionError):
        pyloop.run(main())
    assert list(items) == [2]


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="iterable"):
        pyloop.cooperative(5)
    with pytest.raises(ValueError, match="budget_ms"):
        pyloop.cooperative([], -1)
    with pytest.raises(TypeError, match="callable"):
        pyloop.cooperative([]).for_each(None)
    with pytest.raises(RuntimeError, match=r"for_each\(\) needs a running pyloop"):
        pyloop.cooperative([]).for_each(print)
