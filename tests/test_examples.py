"""The examples, their JavaScript twins on real Node, and the examples in docs/node.md."""

import re
import shutil
import subprocess

import pytest
from node.compare import NODE
from support import ROOT, code_blocks, python

EXAMPLES, TWINS = ROOT / "examples", ROOT / "tests/node/twins"
EITHER = "(?:timeout immediate|immediate timeout)"


def expect(pattern, holds=lambda: True):
    """A check that the output matches, and that `holds` is true of the numbers captured."""

    def check(output):
        match = re.fullmatch(pattern + "\n", output)
        assert match, output
        assert holds(*map(float, match.groups())), output

    return check


def check_twelve_numbers(output):
    phases = dict(line.split() for line in output.splitlines())
    order = f" {' '.join(phases)} "
    assert order.startswith(" 1 12 11 10 ")
    for fixed in " 2 4 .*3 ", " 5 6 .*3 ", " 7 .*9 .*8 ", " 5 6 .*9 ", " 2 4 .*8 ":
        assert re.search(fixed, order), order
    assert [phases[str(n)] for n in range(1, 13)] == [
        *("main", "timers", "check", "timers", "check", "check"),
        *("poll", "timers", "check", "main", "main", "main"),
    ]


# Node counts whole milliseconds and may be up to one early, which the lower bounds allow for.
CHECKS = {
    "late_timer": expect(
        r"the script let go after (\d+) ms\nthe 100 ms timer fired after (\d+) ms",
        lambda script, timer: 300 <= script <= timer,
    ),
    "slow_interval": expect(
        "\n".join([r"gap: (\d+) ms"] * 4),
        # A loop that caught up would leave no gap at all; a pause can shorten only one.
        lambda a, b, c, d: min(a, b) >= 125 and c + d >= 49,
    ),
    "refused_connection": expect(
        "ConnectionRefusedError in the poll phase\nclosed in the close phase"
    ),
    "check_after_poll": expect("poll: file read\ncheck: immediate\ntimers: timeout"),
    "server_close": expect(r"listening\nclose\(\) returned\nclose event\nimmediate"),
    "timeout_or_immediate": expect(
        f"main script: {EITHER}\nI/O callback: immediate timeout\n"
        f"timeout: immediate timeout\nimmediate: {EITHER}"
    ),
    "queues": expect("script begins\nscript ends\ntick\npromise\n" + EITHER.replace(" ", "\n")),
    "queues_between_callbacks": expect(
        "first timeout\ntick of the first\nsecond timeout\ntick of the second"
    ),
    "emit_after_construction": expect("heard the event emitted in a tick"),
    "full_trace": expect("\n".join("AHFGBCDE")),
    "starvation": expect(
        r"ticks: the timer fired after 2000000 of 2000000 rounds\n"
        r"immediates: the timer fired after (\d+) of 2000000 rounds",
        lambda rounds: rounds < 2_000_000,
    ),
    "delay_limits": expect(
        r"zero\nnegative\nomitted\n30 days\n100 timeouts of 0, one after another: (\d+) ms",
        lambda total: total >= 99,
    ),
    "lag_by_hand": expect(
        r"(?:the loop was \d+ ms late\n)*the loop was (?:[2-9]\d\d|\d{4,}) ms late\n"
        r"(?:the loop was \d+ ms late\n)*done"
    ),
    "predict_the_order": check_twelve_numbers,
    "thread_pool": expect(
        r"pbkdf2: a8df899f3c4f204d\nscrypt: 05ffaebcca41770a\n"
        r"random bytes: 16\ngzip and back: 2000\n"
        r"localhost: 127\.0\.0\.1\nwith 4 threads, stat\(\) came after (\d) of 8 slow jobs",
        lambda finished: finished >= 5,
    ),
}


@pytest.fixture(autouse=True)
def default_pool_size(monkeypatch):
    monkeypatch.delenv("UV_THREADPOOL_SIZE", raising=False)


@pytest.mark.parametrize("name", CHECKS)
def test_example(name):
    CHECKS[name](python(EXAMPLES / f"{name}.py").stdout)


@pytest.mark.skipif(shutil.which(NODE) is None, reason="Node is not installed")
@pytest.mark.parametrize("name", sorted(twin.stem for twin in TWINS.glob("[a-z]*.js")))
def test_node_prints_the_same(name):
    CHECKS[name](subprocess.check_output([NODE, TWINS / f"{name}.js"], text=True, timeout=60))


def test_odd_delays_warn():
    warnings = python(EXAMPLES / "delay_limits.py").stderr
    assert re.findall(r"Timeout\w+Warning", warnings) == [
        "TimeoutNegativeWarning",
        "TimeoutOverflowWarning",
    ]


def test_chunked_report():
    _, *rows = python(EXAMPLES / "chunked_report.py").stdout.splitlines()
    sizes, _, _, served, takings = zip(*(map(float, row.split()) for row in rows), strict=True)
    assert sizes == (3000, 200, 1)
    assert served[0] == 0
    assert 0 < served[1] < 15
    assert served[2] > 0
    assert set(takings) == {sum(n % 400 * 1800 for n in range(3000))}


@pytest.mark.parametrize("ending", ["", "\n"])
def test_stream_large_file(tmp_path, ending):
    path = tmp_path / "records.jsonl"
    path.write_text("\n".join(f'{{"amount": {n}}}' for n in range(20_000)) + ending)
    output = python(EXAMPLES / "stream_large_file.py", path).stdout
    assert output == f"20000 records, {sum(range(20_000))} in all\n"


@pytest.mark.parametrize("code", code_blocks("docs/node.md"), ids=lambda code: "block")
def test_the_reference_prints_what_it_says(code):
    [promised] = re.findall(r"^# prints: (.*)", code, re.M)
    assert python(code).stdout.split() == promised.split()
