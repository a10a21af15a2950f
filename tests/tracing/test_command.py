"""`pyloop run`."""

import json
import os
import py_compile
import re
import signal
import subprocess
import sys
import textwrap
import zipfile

import pytest
from support import ROOT, python

LAUNCH = "import runpy; runpy.run_module('pyloop', run_name='__main__', alter_sys=True)"
REPORT = rb"\nEvent loop delay: .*\nNo stall .*\n"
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


def test_a_refused_command_leaves_files_as_they_were(run, tmp_path):
    (tmp_path / "old.json").write_text("kept")
    run("", "--trace", "new.json", "--json", "old.json", "missing.py", status=2)
    run("", "--trace", "old.json", "--json", "new.json", "missing.py", status=2)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.json")} == {"old.json": "kept"}


def test_its_messages_stay_out_of_a_stderr_that_the_program_replaced(run):
    done = run("sys.stderr = sys.stdout; asyncio.run(main())", "--trace", "out.json", "app.py")
    assert (done.stdout, "pyloop: Wrote" in done.stderr) == ("", True)


def test_a_page_is_saved_beside_a_module_that_hides_a_standard_one(run, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/html.py").write_text("")
    (tmp_path / "src/app.py").write_text(PRELUDE + "asyncio.run(main())")
    run("", "--trace", "out.html", "src/app.py")
    assert "data-pyloop-trace" in (tmp_path / "out.html").read_text("utf-8")


SELF_PORTRAIT = b"""\
import atexit, sys, numbers
print(sorted(globals()), type(__builtins__), type(__loader__), __package__, bool(__spec__))
print(__file__, sys.argv, sys.path[:2], getattr(numbers, "MINE", None))
atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
"""


@pytest.mark.parametrize(
    ("target", "source"),
    [
        *(
            pytest.param(target, SELF_PORTRAIT, id=target)
            for target in ["./app.py", "tool", "app.pyc", ".", "app.zip", "-", "-m app", "-m nil"]
        ),
        ("app.py", b"def fail():\n    1 / 0\nfail()"),
        ("app.py", b"raise KeyboardInterrupt"),
        ("app.py", b"raise SystemExit('')"),
        ("app.py", b"print(1"),
        ("app.py", b"# coding: latin-1\r\nprint(ascii('''\xe9\r\n'''))"),
    ],
)
def test_it_is_the_same_as_python(tmp_path, target, source):
    for name in ("app.py", "tool", "__main__.py"):
        (tmp_path / name).write_bytes(source)
    (tmp_path / "numbers.py").write_text("MINE = True")
    if source is SELF_PORTRAIT:
        py_compile.compile(tmp_path / "app.py", tmp_path / "app.pyc")
        with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
            archive.writestr("__main__.py", source)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/command").write_text("from pyloop.__main__ import main; main()")

    def outcome(*command):
        done = subprocess.run(
            [sys.executable, *command, *target.split(), "x"],
            input=source,
            capture_output=True,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
        )
        return done.returncode, done.stdout, re.sub(REPORT, b"", done.stderr)

    assert outcome("bin/command", "run") == outcome()


def test_a_forked_worker_dies_of_sigterm_at_once(run):
    program = """
        if os.fork() == 0:
            print(signal.getsignal(signal.SIGTERM).name, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(program, "--trace", "out.json", "app.py").stdout == "SIG_DFL\n"
