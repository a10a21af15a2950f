"""The benchmark suite runs, notices wrong results, and reports what it measured."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "performance.md"

needs_openssl_headers = pytest.mark.skipif(
    not Path("/usr/include/openssl/ssl.h").exists(), reason="the load generator needs libssl-dev"
)


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@needs_openssl_headers
def test_the_headline_rows_run_on_pyloop_and_asyncio(tmp_path):
    saved = tmp_path / "results.json"
    quickly = ["--here", "--loops", "pyloop,asyncio", "--rounds", "1", "--seconds", "0.001"]
    done = python("-m", "benchmarks", *quickly, "--set", "connections=2", "--json", saved)
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = json.loads(saved.read_text())["runs"].values()
    assert len(run["rows"]) == 22
    for row in run["rows"]:
        assert {"pyloop", "asyncio"} <= set(row["outcomes"])
        for outcome in row["outcomes"].values():
            assert [sample["wall_ns"] > 0 for sample in outcome["samples"]] == [True]


@needs_openssl_headers
@pytest.mark.parametrize(
    ("misdeed", "status", "why"),
    [
        ("self.transport.write(data[::-1])", "wrong", "wrong bytes"),
        ("self.transport.close()", "wrong", "closed a connection"),
        ("os._exit(7)", "crashed", "exit status 7"),
        ("time.sleep(60)", "hung", "no result"),
    ],
)
def test_a_faulty_case_is_reported(tmp_path, misdeed, status, why):
    faulty = tmp_path / "python"
    faulty.write_text(
        f"#!{sys.executable}\n"
        "import os, sys, time\n"
        f"sys.path.insert(0, {str(ROOT)!r})\n"
        "from benchmarks.rows.network import Echo\n"
        f"Echo.data_received = lambda self, data: {misdeed}\n"
        "exec(sys.argv[2])\n"
    )
    faulty.chmod(0o755)
    script = f"""
import dataclasses, json
from benchmarks import catalogue, runner, tools
tools.build()
row = dataclasses.replace(catalogue.ROWS["tcp_echo"], patience_s={0.5 if status == "hung" else 60})
print(json.dumps(runner.Contest({str(faulty)!r}, row, row.shape, 0.001).measure(["asyncio"], 1)))
"""
    outcome = json.loads(python("-c", script).stdout)["asyncio"]
    assert outcome["status"] == status
    assert why in outcome["why"]


def test_the_report_gives_means_losses_and_failures(tmp_path):
    def row(name, **costs):
        outcomes = {
            loop: {"samples": [{"cpu_ns": cost, "wall_ns": cost}]} for loop, cost in costs.items()
        }
        outcomes["rsloop"] = {"status": "crashed", "why": "a | <b>"}
        return {"name": name, "group": "Tasks", "shape": {}, "outcomes": outcomes}

    rows = [
        row("won", pyloop=100, uvloop=800, rloop=200),
        row("lost", pyloop=100, uvloop=200, rloop=50),
    ]
    runs = {"3.14": {"versions": {}, "rows": rows}}
    saved, page = tmp_path / "results.json", tmp_path / "page.md"
    saved.write_text(json.dumps({"machine": {}, "rounds": 1, "seconds": 1, "runs": runs}))
    page.write_text(PAGE.read_text())
    assert python("-m", "benchmarks.report", saved, "--page", page).returncode == 0

    text = page.read_text()
    assert "| All 2 rows | 4.00x | 4.00x | 1.00x | 1.00x |" in text
    assert "| lost | CPU | rloop | +100.0% | yes |" in text
    assert r"| rsloop | crashed | a \| \<b> | all |" in text
    assert text.endswith(PAGE.read_text().partition("<!-- results: end -->")[2])
    labels = [element.text for element in ElementTree.parse(tmp_path / "page.svg").iter()]
    assert {"won", "8.00x", "0.50x"} <= set(labels)


def test_the_documented_commands_choose_rows():
    commands = re.findall(r"^python (-m benchmarks .*)", PAGE.read_text(), re.MULTILINE)
    listings = [python(*shlex.split(command), "--list").stdout for command in commands]
    assert len(listings) == 3
    assert all(listings)
    assert "connections=1, size=100000" in listings[2]


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--rows", "nothing", "no row matches"),
        ("--loops", "trio", "unknown loops: trio"),
        ("--set", "colour=1", "parameter named 'colour'"),
        ("--set", "size=0", "size must be above zero"),
    ],
)
def test_bad_options_are_refused(option, value, message):
    done = python("-m", "benchmarks", option, value)
    assert done.returncode == 2
    assert message in done.stderr
