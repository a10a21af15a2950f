"""The delay histogram, utilization and the loop's counters."""

import asyncio
import math
import pickle
import statistics
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import snapshot_of

import pyloop
from pyloop.health import DelaySnapshot, Utilization

MS = 1_000_000
delays = st.lists(st.integers(0, 3600 * 1000 * MS), min_size=1, max_size=60)


@settings(max_examples=40)
@given(delays, st.sampled_from([1, 25, 50, 75, 90, 99, 100]))
def test_figures_match_hdrhistogram(values, percentile):
    theirs = pytest.importorskip("hdrh.histogram").HdrHistogram(1, 3600 * 1000 * MS, 3)
    for value in values:
        theirs.record_value(value)
    ours = snapshot_of(values)
    assert ours.percentile(percentile) == theirs.get_value_at_percentile(percentile)
    assert (ours.count, ours.min) == (len(values), theirs.get_min_value())


@given(st.lists(st.integers(0, 2**63 - 1), min_size=1))
def test_three_significant_digits_over_the_whole_range(values):
    histogram = snapshot_of(values)
    assert min(values) * 0.999 <= histogram.min <= min(values)
    assert max(values) <= histogram.max <= max(values) * 1.001
    assert histogram.mean == pytest.approx(statistics.mean(values), rel=1e-3)
    assert histogram.stddev == pytest.approx(statistics.pstdev(values), abs=max(values) / 1000)


@given(delays, delays)
def test_snapshots_merge_and_subtract(first, second):
    both = snapshot_of(first + second)
    assert snapshot_of(first) + snapshot_of(second) == both
    assert both - snapshot_of(first) == snapshot_of(second)
    assert pickle.loads(pickle.dumps(both)) == both
    with pytest.raises(ValueError, match="earlier snapshot"):
        snapshot_of(first) - both


def test_buckets_read_as_in_node():
    histogram = snapshot_of([10 * MS])
    assert (histogram.min, histogram.max, histogram.mean) == (9_994_240, 10_002_431, 9_998_336)


@pytest.mark.parametrize(
    ("p99_ms", "verdict"),
    [(9.9, "healthy"), (10, "acceptable"), (49, "acceptable"), (51, "bad"), (201, "critical")],
)
def test_verdict_follows_p99(p99_ms, verdict):
    histogram = snapshot_of([0] * 98 + [int(p99_ms * MS), 5000 * MS])
    assert histogram.verdict() == verdict
    assert f"{verdict}: p99" in histogram.report()
    assert verdict in histogram._repr_html_().lower()


def test_an_empty_histogram_makes_up_no_values():
    empty = pyloop.monitor_event_loop_delay()
    assert all(map(math.isnan, [empty.min, empty.max, empty.mean, empty.stddev]))
    assert math.isnan(empty.percentile(99))
    assert (empty.count, empty.percentiles, empty.verdict()) == (0, {}, None)
    assert "no samples" in empty.report()


def test_bad_arguments_are_named():
    for bad in (0, -1, math.nan, math.inf):
        with pytest.raises(ValueError, match="resolution_ms"):
            pyloop.monitor_event_loop_delay(bad)
        with pytest.raises(ValueError, match="percentile"):
            DelaySnapshot().percentile(bad)
    with pytest.raises(TypeError, match="resolution_ms"):
        pyloop.monitor_event_loop_delay("10")
    with pytest.raises(ValueError, match="negative"):
        snapshot_of([-1])
    with pytest.raises(TypeError, match="since"):
        pyloop.event_loop_utilization(5)
    with pytest.raises(RuntimeError, match="needs a running pyloop"):
        pyloop.loop_stats()


def stall_amid_idleness():
    pyloop.set_timeout(time.sleep, 20, 0.1)
    pyloop.set_timeout(lambda: None, 300)


def test_a_stall_counts_for_every_sample_it_swallowed():
    began = time.monotonic_ns()
    with pyloop.monitor_event_loop_delay(1) as delay:
        pyloop.run_script(stall_amid_idleness)
    assert 299 <= delay.count <= (time.monotonic_ns() - began) / MS
    assert delay.percentile(99) >= 90 * MS
    assert delay.min < MS


def test_node_style_records_whole_intervals_and_a_stall_once():
    with pyloop.monitor_event_loop_delay(5, node_style=True) as delay:
        pyloop.run_script(stall_amid_idleness)
    assert delay.min >= 4.99 * MS
    assert delay.max >= 100 * MS
    assert delay.percentile(50) < 100 * MS


@pytest.mark.parametrize("node_style", [False, True])
def test_stalls_at_the_edges_count(node_style):
    async def main():
        delay = pyloop.monitor_event_loop_delay(node_style=node_style)
        assert (delay.enable(), delay.enable()) == (True, False)
        time.sleep(0.04)
        assert delay.take().max >= 30 * MS
        delay.reset()
        time.sleep(0.04)
        assert (delay.disable(), delay.disable()) == (True, False)
        assert delay.max >= 30 * MS

    pyloop.run(main())


def test_time_with_the_loop_stopped_does_not_count():
    async def start():
        delay.enable()

    delay = pyloop.monitor_event_loop_delay(1)
    with asyncio.Runner(loop_factory=pyloop.Loop) as runner:
        runner.run(start())
        time.sleep(0.05)
        runner.run(asyncio.sleep(0.01))
        usage = pyloop.event_loop_utilization(loop=runner.get_loop())
        assert 9 <= delay.count <= usage.idle_ms + usage.active_ms
    assert delay.disable()


def test_an_enabled_monitor_lets_a_script_end():
    delay = pyloop.monitor_event_loop_delay(60_000)
    assert pyloop.run_script(lambda: (delay.enable(), pyloop.active_resources())) == (True, [])


def test_another_thread_takes_samples_without_losing_any():
    taken, done = [], threading.Event()

    def read():
        while not done.wait(0.001):
            taken.append(delay.take())

    with pyloop.monitor_event_loop_delay(1) as delay:
        reader = threading.Thread(target=read)
        reader.start()
        pyloop.run(asyncio.sleep(0.1))
        done.set()
        reader.join()
    assert sum(taken, delay.snapshot()).count >= 100


def test_utilization_splits_waiting_from_working():
    async def main():
        start = pyloop.event_loop_utilization()
        time.sleep(0.03)
        busy = pyloop.event_loop_utilization(start)
        assert (busy.idle_ms, busy.utilization) == (0, 1)
        assert busy.active_ms >= 30
        await asyncio.sleep(0.2)
        assert pyloop.event_loop_utilization(start).idle_ms >= 100

    pyloop.run(main())
    assert math.isnan(Utilization(0, 0).utilization)


def test_loop_stats_count_work_and_queues():
    def main():
        loop = asyncio.get_running_loop()
        loop.call_soon(int)
        loop.call_later(0, int)
        loop.call_later(9, int).cancel()
        for _ in range(2):
            pyloop.next_tick(int)
        for _ in range(3):
            pyloop.set_immediate(int)
            pyloop.set_timeout(int)
        pyloop.queue_microtask(int)
        return loop, pyloop.loop_stats()

    loop, stats = pyloop.run_script(main)
    assert (stats.iterations, stats.callbacks, stats.ready, stats.timers) == (0, 1, 1, 1)
    assert (stats.ticks, stats.microtasks, stats.immediates, stats.timeouts) == (2, 1, 3, 3)
    final = pyloop.loop_stats(loop=loop)
    assert final.callbacks == 12
    assert final.iterations >= 1
