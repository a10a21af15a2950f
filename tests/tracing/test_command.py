"""`pyloop run`."""

import json
import signal
import textwrap

import pytest
from support import python

LAUNCH = "import runpy; runpy.run_module('pyloop', run_name='__main__', alter_sys=True)"
PRELUDE = """\
import asyncio, os, signal, sys, threading, pyloop
async def main():
    assert isinstance(asyncio.get_running_loop(), pyloop.Loop)
    await asyncio.sleep(0)
    pyloop.mark(threading.current_thread().name)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(program, *arguments, status=0):
        (tmp_path / "app.py").write_text(PRELUDE + textwrap.dedent(program))
        env = {"PYTHONWARNINGS": "error"}
        return python(LAUNCH, "run", *arguments, status=status, env=env)

    return run


def marks(path):
    items = json.loads(path.read_text())["traceEvents"]
    return [item["name"] for item in items if item.get("cat") == "mark"]


def test_every_way_to_start_a_loop_is_traced(run, tmp_path):
    program = """
        os.chdir("/")
        asyncio.run(main())
        pyloop.run(main())
        for factory in (asyncio.new_event_loop, asyncio.SelectorEventLoop):
            with asyncio.Runner(loop_factory=factory) as runner:
                assert isinstance(runner.get_loop(), asyncio.SelectorEventLoop)
                runner.run(main())
        threading.Thread(target=asyncio.run, args=[main()], name="other").start()
    """
    done = run(program, "--trace", "out.json", "app.py")
    assert marks(tmp_path / "out.json") == ["MainThread"] * 4 + ["other"]
    assert f"events to {tmp_path / 'out.json'}." in done.stderr


@pytest.mark.parametrize("target", [["app.py"], ["-m", "app"]])
def test_the_program_runs_as_under_python(run, tmp_path, target):
    (tmp_path / "neighbour.py").write_text("")
    program = """
        import neighbour, pickle
        assert pickle.loads(pickle.dumps(main)) is main
        asyncio.run(main())
        print(__name__, os.path.basename(__file__), sys.argv[1:])
        sys.exit(7)
    """
    done = run(program, *target, "--trace", "-m", "--", "x", status=7)
    assert done.stdout == "__main__ app.py ['--trace', '-m', '--', 'x']\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("1 / 0", 1),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM),
    ],
)
def test_the_trace_is_saved_however_the_program_ends(run, tmp_path, ending, status):
    program = f"signal.signal(2, signal.default_int_handler); asyncio.run(main()); {ending}"
    run(program, "--trace", "out.json", "app.py", status=status)
    assert marks(tmp_path / "out.json") == ["MainThread"]


def test_a_node_style_script_needs_no_main_function(run, tmp_path):
    program = "pyloop.set_immediate(pyloop.mark, 'B'); pyloop.next_tick(pyloop.mark, 'A')"
    run(program, "--script", "--trace", "out.json", "app.py")
    assert marks(tmp_path / "out.json") == ["A", "B"]


def test_it_says_when_the_trace_is_empty_or_incomplete(run):
    assert "ran no pyloop" in run("", "--trace", "out.html", "app.py").stderr
    done = run("asyncio.run(main())", "--trace", "out.json", "--limit", "3", "app.py")
    assert "limit of 3 entries" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "a program is required"),
        (["missing.py"], "no such file: missing.py"),
        (["--trace", "app.py", "app.py"], "a trace is saved as .json"),
        (["--trace", "missing/out.json", "app.py"], "No such file or directory"),
    ],
)
def test_bad_arguments_are_refused_before_the_program_runs(run, arguments, message):
    done = run("print('ran')", *arguments, status=2)
    assert message in done.stderr
    assert done.stdout == ""
