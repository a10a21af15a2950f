"""The health report of `pyloop run`."""

import json
import signal

import pytest
from support import ROOT, python

PROGRAM = """\
import asyncio, contextvars, signal, sys, threading, time
request_id = contextvars.ContextVar("request_id")
async def main():
    request_id.set("r-7")
    time.sleep(0.15)
    await asyncio.sleep(0)
    print("after the stall", file=sys.stderr)
"""


@pytest.fixture
def run(tmp_path):
    def run(ending, *options, status=0):
        (tmp_path / "app.py").write_text(PROGRAM + ending)
        command = "from pyloop.__main__ import main; main()"
        return python(command, "run", *options, tmp_path / "app.py", status=status).stderr

    return run


def test_stalls_show_as_they_happen_and_again_in_the_report(run, tmp_path):
    saved = tmp_path / "report.json"
    options = ["--json", saved, "--context", "request_id", "--fail-max", "60000"]
    meanwhile, report = run("asyncio.run(main())", *options).split("after the stall")
    assert "app.py:5 in main" in meanwhile
    assert "request_id='r-7'" in meanwhile
    assert all(text in report for text in ["p99", "max", "app.py:5 in main"])
    document = json.loads(saved.read_text())
    stall = document["lines"][0]["longest"]
    assert (stall["lineno"], stall["context"]) == (5, {"request_id": "r-7"})
    assert stall in document["stalls"]
    assert document["delay_ms"]["max"] >= 149
    assert document["failures"] == []


def test_limits_fail_the_run_also_for_a_thread_that_outlives_the_script(run):
    ending = "threading.Thread(target=asyncio.run, args=[main()]).start()"
    report = run(ending, "--fail-p99", "50", "--fail-max", "145", status=1)
    assert "failed: the p99 delay" in report
    assert "failed: the max delay" in report


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(7)", 7), ("1 / 0", 1), ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM)],
)
def test_the_programs_own_end_passes_through_after_the_report(run, ending, status):
    report = run(f"asyncio.run(main()); {ending}", "--fail-max", "50", status=status)
    assert "Lines that blocked the loop" in report


def test_a_limit_is_not_met_by_running_no_loop(run):
    assert "ran no pyloop" in run("", "--fail-p99", "50", status=1)


def test_bad_options_stop_it_before_the_program(run):
    assert "--fail-max: the value must be" in run("", "--fail-max", "nan", status=2)
    assert "--json" in run("", "--json", ROOT, status=2)
