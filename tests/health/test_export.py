"""The Prometheus collector and the OpenTelemetry instruments."""

import asyncio
import threading
import time

import pytest

import pyloop


async def stall_once():
    await asyncio.sleep(0.05)
    time.sleep(0.3)
    await asyncio.sleep(0)


def test_prometheus_gets_a_cumulative_histogram_times_stalls_and_the_pool():
    registry = pytest.importorskip("prometheus_client").CollectorRegistry()
    from pyloop.health.prometheus import Collector

    def value(name, **labels):
        return registry.get_sample_value(f"pyloop_{name}", labels)

    async def main():
        await stall_once()
        release, size = threading.Event(), pyloop.thread_pool_stats().size
        jobs = [pyloop.queue_work(release.wait) for _ in range(size + 2)]
        while await asyncio.to_thread(value, "pool_busy") < size:
            await asyncio.sleep(0.001)
        levels = value("pool_threads"), value("pool_queued")
        release.set()
        await pyloop.Promise.all(jobs)
        assert levels == (size, 2)

    with Collector(250, lambda stall: None, registry=registry) as collector:
        with pytest.raises(ValueError, match="Duplicated"):
            Collector(registry=registry)
        pyloop.run(main())
        assert value("stalls_total", cause="blocking") == len(collector.stalls) >= 1
        assert value("stalls_total", cause="flood") == 0
        assert (
            value("busy_seconds_total") >= 0.3 <= value("stalled_seconds_total", cause="blocking")
        )
        assert value("idle_seconds_total") > 0
        count = value("delay_seconds_count")
        assert count == value("delay_seconds_bucket", le="+Inf") >= 34
        assert count - value("delay_seconds_bucket", le="0.2") >= 9
        assert value("delay_seconds_sum") >= 4
    assert value("delay_seconds_count") is None


def test_opentelemetry_gets_the_same():
    sdk = pytest.importorskip("opentelemetry.sdk.metrics")
    from pyloop.health.opentelemetry import Instruments

    reader = sdk.export.InMemoryMetricReader()
    provider = sdk.MeterProvider([reader], shutdown_on_exit=False)
    with Instruments(250, lambda stall: None, meter_provider=provider):
        pyloop.run(stall_once())
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    points = {metric.name: metric.data.data_points[0] for metric in metrics}
    delay = points["pyloop.delay"]
    assert delay.count >= 34
    assert sum(delay.bucket_counts[list(delay.explicit_bounds).index(0.2) + 1 :]) >= 9
    assert points["pyloop.stalls"].attributes == {"cause": "blocking"}
    assert points["pyloop.busy"].value >= 0.3 <= points["pyloop.stalled"].value
    assert points["pyloop.pool.queued"].value == 0


def test_an_exporter_lets_a_script_end():
    registry = pytest.importorskip("prometheus_client").CollectorRegistry()
    from pyloop.health.prometheus import Collector

    with Collector(registry=registry):
        assert pyloop.run_script(pyloop.active_resources) == []
