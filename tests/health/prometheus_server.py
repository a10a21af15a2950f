"""A real Prometheus scrapes two gunicorn workers. `make test-prometheus` runs this file."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from health.serving import EXAMPLES, get, gunicorn, serve, wait_for

RULES = EXAMPLES / "alerts.yml"


def test_the_rules_are_valid():
    done = subprocess.run(["promtool", "check", "rules", RULES], capture_output=True, text=True)
    assert (done.returncode, "2 rules found" in done.stdout) == (0, True), done


def prometheus(directory, app_url):
    job = {"job_name": "app", "static_configs": [{"targets": [app_url.removeprefix("http://")]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [job],
    }
    (directory / "prometheus.yml").write_text(json.dumps(config))
    return serve(
        directory / "prometheus.log",
        "prometheus",
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/data",
        "--web.listen-address=127.0.0.1:0",
        address=r'"Listening on" address=(127\.0\.0\.1:\d+)',
    )


def test_two_workers_add_up_and_raise_the_alert(tmp_path):
    def value(query):
        results = json.loads(get(f"{server}/api/v1/query?{urlencode({'query': query})}"))
        return sum(float(each["value"][1]) for each in results["data"]["result"])

    (tmp_path / "metrics").mkdir()
    env = {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path / "metrics")}
    began = time.monotonic()
    with (
        gunicorn(tmp_path / "app.log", "prometheus_app:app", 2, env) as app,
        prometheus(tmp_path, app) as server,
        ThreadPoolExecutor(2) as clients,
    ):
        wait_for(lambda: "Server is ready" in (tmp_path / "prometheus.log").read_text())
        wait_for(lambda: value("pyloop_pool_threads") == 2 * 4)
        workers = []
        while len(set(workers)) < 2:
            assert len(workers) < 60
            workers += clients.map(get, [f"{app}/blocking"] * 2)

        wait_for(lambda: value('pyloop_stalls_total{cause="blocking"}') >= len(workers))
        wait_for(lambda: value("pyloop_busy_seconds_total") >= 0.5 * len(workers))
        late = 'sum(pyloop_delay_seconds_count) - sum(pyloop_delay_seconds_bucket{le="0.2"})'
        wait_for(lambda: value(late) >= 29 * len(workers))
        wait_for(lambda: value('ALERTS{alertname="EventLoopDelayHigh"}'))
        counted = value("pyloop_busy_seconds_total + pyloop_idle_seconds_total")
        assert counted <= 2 * (time.monotonic() - began)
