"""%%pyloop in a real kernel."""

import pytest


def test_prints_become_marks_and_the_trace_is_shown(kernel):
    kernel.run("def earlier():\n    print('from', 'before', sep='-')")
    reply = kernel.run("""%%pyloop t
import io, sys
pyloop.set_immediate(print, "immediate")
pyloop.next_tick(earlier)
print("elsewhere", file=io.StringIO())
print("error", file=sys.stderr)
kept = print
""")
    assert (reply.stdout, reply.stderr) == ("from-before\nimmediate\n", "error\n")
    assert kernel.value("t.marks") == ["error", "from-before", "immediate"]
    assert kernel.value("[e.phase.value for e in t.events]") == ["main", "main", "check"]
    [shown] = reply.shown
    assert "data-pyloop-trace" in shown["text/html"]
    assert kernel.run("with pyloop.trace() as t: kept('later')\nprint(t.marks)").stdout == (
        "later\n[]\n"
    )


def test_lines_are_numbered_and_named_as_in_the_editor(kernel):
    reply = kernel.run("%%pyloop t\n\n\npyloop.next_tick(print)\nnumber = len(In) - 1")
    assert kernel.value("t.jobs[0].lineno") == 4
    assert f"In[{kernel.value('number')}]:4" in reply.shown[0]["text/html"]
    assert f"In[{kernel.value('number')}]:4" in kernel.value("t.table()")


def test_a_cell_that_awaits_starts_as_the_main_script_and_goes_on_as_a_task(kernel):
    reply = kernel.run("""%%pyloop t --virtual-time
pyloop.next_tick(print, "tick")
pyloop.set_timeout(print, 7_200_000, "after the cell")
async with asyncio.timeout(5000):
    print(pyloop.current_phase())
    answer = await asyncio.sleep(3600, 42)
print(pyloop.current_phase(), asyncio.get_running_loop().time())
""")
    assert reply.stdout.splitlines() == ["main", "tick", "poll 3600.0", "after the cell"]
    assert kernel.value("answer") == 42


@pytest.mark.parametrize(
    "failure",
    ["1 / 0", "pyloop.set_immediate(lambda: 1 / 0)", "await asyncio.sleep(0); 1 / 0"],
)
def test_an_error_is_raised_after_the_trace_so_far_is_shown(kernel, failure):
    cell = f"%%pyloop t\npyloop.set_interval(int, 10)\nprint('before')\n{failure}"
    reply = kernel.run(cell, error="ZeroDivisionError")
    assert failure in reply.traceback
    assert len(reply.shown) == 1
    assert kernel.value("t.marks") == ["before"]


def test_exploring_and_replaying(kernel):
    race = "\npyloop.set_timeout(print, 0, 'a')\npyloop.set_immediate(print, 'b')"
    reply = kernel.run("%%pyloop found --explore --max-runs 50" + race)
    assert reply.stdout == ""
    assert "2 orders" in reply.shown[0]["text/html"]
    for order, token in kernel.value("dict(found.tokens)").items():
        kernel.run(f"%%pyloop t --replay {token}" + race)
        assert kernel.value("tuple(t.marks)") == order
    kernel.run("%%pyloop found --explore --max-lag-ms 0" + race)
    assert kernel.value("found.orders") == {("b", "a")}


def test_exploring_a_cell_that_awaits(kernel):
    kernel.run("""%%pyloop found --explore
async def job(name):
    await asyncio.to_thread(int)
    print(name)
await asyncio.gather(job("a"), job("b"))
""")
    assert kernel.value("found.races") == {("a", "b")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fast", "unrecognized arguments: --fast"),
        ("1x", "'1x' cannot be the name of a variable"),
        ("--seed 1", "--seed needs --explore"),
        ("--explore --limit 5", "--limit does not apply to --explore"),
        ("--explore --virtual-time", "not allowed with"),
    ],
)
def test_bad_options_are_named_and_nothing_runs(kernel, options, message):
    reply = kernel.run(f"%%pyloop {options}\nprint('ran')")
    assert message in reply.stderr
    assert reply.stdout == ""
