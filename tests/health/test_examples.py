"""The demo, the health examples and the code in docs/health.md."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from health.serving import EXAMPLES, get, gunicorn, serve
from support import ROOT, code_blocks, python


@pytest.fixture(scope="module")
def example():
    """The examples mostly wait, so they run side by side."""
    names = "find_the_stall compare_slicing delay_histogram periodic_report"
    with ThreadPoolExecutor(4) as pool:
        runs = {
            name: pool.submit(python, EXAMPLES / f"{name}.py", status=int(name == "find_the_stall"))
            for name in names.split()
        }
        yield lambda name: runs[name].result()


def numbers(text, label):
    return [float(n) for n in re.search(rf"^ *{label} +([\d. ]+)", text, re.M)[1].split()]


def test_find_the_stall_fails_with_a_p99_near_its_stall(example):
    done = example("find_the_stall")
    assert numbers(done.stdout, "p99")[0] >= 370
    assert re.search(r"computation \w+ \S+occupancy.py:\d+ in add_show", done.stderr)


def test_compare_slicing_prints_its_table(example):
    table = example("compare_slicing").stdout
    _, blocked, served, cents = numbers(table, "one piece")
    assert (blocked >= 399, served) == (True, 0)
    for label in ("async for", "for_each"):
        _, sliced_blocked, sliced_served, sliced_cents = numbers(table, label)
        assert (sliced_blocked < blocked, sliced_served > 5, sliced_cents) == (True, True, cents)


def test_the_monitoring_examples_see_their_stalls(example):
    assert numbers(example("delay_histogram").stdout, "p99")[0] >= 170
    assert max(map(float, re.findall(r"max ([\d.]+)", example("periodic_report").stdout))) >= 90


def test_the_demo():
    pytest.importorskip("uvicorn")
    output = python(ROOT / "examples" / "demo.py").stdout
    phases = [line.split()[0] for line in output.split("\n\n")[0].splitlines()[1:]]
    assert phases == ["main"] * 3 + ["poll"] * 4 + ["check"] * 2 + ["timers"]
    assert "answered 20,000 requests" in output
    assert numbers(output, "p99")


@pytest.mark.skipif(not shutil.which("wrk"), reason="needs wrk")
def test_fastapi_under_wrk_reports_only_the_blocking_handler(tmp_path):
    pytest.importorskip("fastapi")
    log = tmp_path / "log"
    options = ["--port", "0", "--loop", "pyloop:new_event_loop", "--no-access-log"]
    with serve(log, sys.executable, "-m", "uvicorn", "fastapi_app:app", *options) as url:
        load = ["wrk", "-t1", "-c8", "-d1s", f"{url}/patient"]
        subprocess.run(load, check=True, capture_output=True)
        assert "blocked" not in log.read_text()
        with subprocess.Popen(load, stdout=subprocess.DEVNULL):
            get(f"{url}/blocking")
    report = log.read_text()
    assert re.search(r"fastapi_app.py:\d+ in blocking .*request_id='\d+ GET /blocking'", report)
    assert "    time.sleep(0.3)\n" in report


def test_one_setting_makes_gunicorn_workers_watch(tmp_path):
    pytest.importorskip("uvicorn_worker")
    (tmp_path / "plain.py").write_text(
        "import time\n"
        "async def app(scope, receive, send):\n"
        "    assert scope['type'] == 'http'\n"
        "    time.sleep(0.15)\n"
        "    await send({'type': 'http.response.start', 'status': 200})\n"
        "    await send({'type': 'http.response.body'})\n"
    )
    env = {"PYLOOP_WATCH_MS": "100", "GUNICORN_CMD_ARGS": f"--chdir {tmp_path}"}
    with gunicorn(tmp_path / "log", "plain:app", 1, env) as url:
        get(url)
    assert "plain.py:4 in app" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("block", code_blocks("docs/health.md"), ids=lambda block: "block")
def test_the_manuals_code_runs(block, tmp_path):
    if "prometheus" in block:
        pytest.importorskip("prometheus_client")
    (tmp_path / "block.py").write_text(block)
    assert python(tmp_path / "block.py").stdout
