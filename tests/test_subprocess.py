"""Child processes, on asyncio's loop and on ours with and without pidfds."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from asyncio.subprocess import PIPE
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import python

import pyloop
from pyloop import _core


@pytest.fixture(autouse=True)
def no_watcher(monkeypatch):
    """Before 3.14, asyncio's loop leaves a child watcher in the policy."""
    if sys.version_info < (3, 14):
        monkeypatch.setattr(asyncio.get_event_loop_policy(), "_watcher", None)


@pytest.fixture(params=["asyncio", "pyloop", "pyloop without pidfds"])
def run(request, monkeypatch):
    if request.param.endswith("pidfds"):
        monkeypatch.setattr(_core, "open_process", lambda pid: None)
    return asyncio.run if request.param == "asyncio" else pyloop.run


def descriptors():
    return set(os.listdir("/proc/self/fd"))


def has_ended(pid):
    """Wait for a child to end, without reaping it."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT) is not None


def test_many_children_with_pipes_and_options(run, tmp_path):
    async def one(number):
        child = await asyncio.create_subprocess_shell(
            "cat; pwd >&2; exit $CODE",
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=tmp_path,
            env={**os.environ, "CODE": str(number)},
            start_new_session=True,
        )
        assert type(child._transport.get_extra_info("subprocess")) is subprocess.Popen
        return *await child.communicate(b"x" * 10000 * number + b"."), child.returncode

    async def main():
        before = descriptors()
        results = await asyncio.gather(*map(one, range(20)))
        assert descriptors() <= before
        return results

    where = os.fsencode(tmp_path.resolve()) + b"\n"
    assert run(main()) == [(b"x" * 10000 * n + b".", where, n) for n in range(20)]


def test_signals_give_negative_return_codes(run):
    async def main():
        child = await asyncio.create_subprocess_exec("sleep", "60")
        child.terminate()
        return await child.wait()

    assert run(main()) == -signal.SIGTERM


def test_a_missing_program(run):
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        run(asyncio.create_subprocess_exec("no-such-program", stdout=PIPE))


def test_cancelling_the_start_kills_and_reaps_the_child(run):
    started = []

    class Recording(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            started.append(self)

    async def main():
        task = asyncio.create_task(asyncio.create_subprocess_exec("sleep", "60", stdout=PIPE))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "Popen", Recording)
        assert run(main())
    assert [process.returncode for process in started] == [-signal.SIGKILL]


def test_closing_after_an_unheard_exit_keeps_the_return_code():
    async def main():
        child = await asyncio.create_subprocess_shell("read line; exit 7", stdin=PIPE)
        child.stdin.write(b"\n")
        assert has_ended(child.pid)
        child._transport.close()
        return await child.wait()

    assert pyloop.run(main()) == 7


def test_a_child_that_somebody_else_reaped(caplog):
    async def main():
        child = await asyncio.create_subprocess_exec("sleep", "60")
        os.kill(child.pid, signal.SIGKILL)
        os.waitpid(child.pid, 0)
        return await child.wait()

    assert pyloop.run(main()) == 255
    assert "already read" in caplog.text


def test_a_child_is_one_resource_and_needs_no_thread():
    pidfd = _core.open_process(os.getpid())
    if pidfd is None:
        pytest.skip("no pidfds")
    os.close(pidfd)

    async def main():
        threads = set(threading.enumerate())
        child = await asyncio.create_subprocess_exec("sleep", "60")
        assert set(threading.enumerate()) <= threads
        during = pyloop.active_resources()
        child.kill()
        await child.wait()
        return during, pyloop.active_resources()

    during, after = pyloop.run(main())
    assert (during.count("Subprocess"), "Watcher" in during) == (1, False)
    assert "Subprocess" not in after


def test_a_child_keeps_a_script_alive():
    class Protocol(asyncio.SubprocessProtocol):
        def connection_made(self, transport):
            self.transport = transport

        def process_exited(self):
            codes.append(self.transport.get_returncode())
            self.transport.close()

    def main():
        loop = asyncio.get_running_loop()
        no_pipes = dict.fromkeys(["stdin", "stdout", "stderr"])
        return loop.create_task(loop.subprocess_shell(Protocol, "sleep 0.05; exit 3", **no_pipes))

    codes = []
    pyloop.run_script(main)
    assert codes == [3]


def test_a_child_that_outlives_its_loop_is_reaped():
    before = descriptors()
    child = pyloop.run(asyncio.create_subprocess_exec("sleep", "60"))
    assert descriptors() <= before
    (reaper,) = [t for t in threading.enumerate() if t.name == f"asyncio-waitpid-{child.pid}"]
    child._transport.close()
    reaper.join(30)
    with pytest.raises(ChildProcessError):
        has_ended(child.pid)


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="child watchers are gone")
def test_the_programs_child_watcher_is_used():
    code = """
        import asyncio, pyloop
        class Watcher(asyncio.ThreadedChildWatcher):
            def add_child_handler(self, *args):
                print("watched")
                super().add_child_handler(*args)
        async def main():
            print(await (await asyncio.create_subprocess_shell("exit 4")).wait())
        asyncio.set_child_watcher(Watcher())
        pyloop.run_script(lambda: asyncio.create_task(main()))
    """
    assert python(code).stdout == "watched\n4\n"


REPORT = "ls /proc/self/fd; grep '^Sig[BI]' /proc/self/status; pwd; echo $0 $X; echo err >&2"


def described(command, options):
    """Everything that starting a child shows."""

    async def main():
        start = asyncio.create_subprocess_exec
        start = start if isinstance(command, tuple) else asyncio.create_subprocess_shell
        words = command if isinstance(command, tuple) else [command]
        before = descriptors()
        try:
            child = await start(*words, **{"stdout": PIPE, "stderr": PIPE, **options})
        except (OSError, TypeError, ValueError) as error:
            return type(error), error.args[:2], str(error), descriptors() <= before
        process = child._transport.get_extra_info("subprocess")
        output = await child.communicate(b"x" if child.stdin else None)
        return output, child.returncode, process.args, sorted(vars(process))

    return main()


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (REPORT, {}),
        (REPORT.encode(), {"stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}),
        (REPORT, {"cwd": Path("/"), "env": {"X": "é", b"PATH": b"/usr/bin:/bin"}}),
        (REPORT, {"restore_signals": False, "executable": "/bin/sh", "umask": 0o77}),
        (REPORT, {"stdin": 0, "stdout": None, "stderr": subprocess.STDOUT}),
        ("test $(cut -d' ' -f6 /proc/$$/stat) = $$", {"start_new_session": True}),
        ("test $(cut -d' ' -f6 /proc/$$/stat) = $$", {}),
        ((Path("/bin/sh"), b"-c", REPORT, "\udcff"), {}),
        (("env",), {"env": {}}),
        (("true",), {"env": {"PATH": "/nowhere:"}, "cwd": "/bin"}),
        (("true",), {"env": {"PATH": "/bin/"}, "stdin": PIPE, "stdout": subprocess.DEVNULL}),
        (("true",), {"env": {"PATH": "/nowhere"}}),
        (("passwd",), {"env": {"PATH": "/nowhere:/etc:/nowhere"}}),
        (("./true",), {"cwd": "/bin"}),
        (("true",), {"cwd": "/nowhere"}),
        (("true",), {"cwd": "a\0"}),
        (("true",), {"cwd": 5}),
        (("true",), {"env": {"a=b": "c"}}),
        (("true",), {"env": {"a": "\0"}}),
        (("true",), {"env": {"a": 5}}),
        (("true",), {"stdin": 987}),
        (("true",), {"stdin": -7}),
        (("true", "\0"), {}),
        (("true", 5), {}),
        (("true", "x" * 3_000_000), {}),
        ((Path("/etc/passwd"),), {}),
        (("",), {}),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_children_start_as_on_asyncio(command, options):
    """An inheritable descriptor, a blocked signal and an ignored one are there to be passed on."""
    with open(os.devnull) as stray, ExitStack() as undo:
        os.set_inheritable(stray.fileno(), True)
        undo.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, signal.SIG_IGN))
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        assert pyloop.run(described(command, options)) == asyncio.run(described(command, options))


def test_starting_is_audited_once_and_works_with_standard_streams_closed():
    code = """
        import asyncio, os, sys, pyloop
        out = open(os.dup(1), "w", buffering=1)
        sys.addaudithook(lambda name, args: name == "subprocess.Popen" and print(args, file=out))
        async def main():
            os.closerange(0, 3)
            for program in "/nowhere", "true":
                try:
                    child = await asyncio.create_subprocess_exec(program, stdout=out)
                    print(await child.wait(), file=out)
                except FileNotFoundError as error:
                    print(error.filename, file=out)
        pyloop.run(main())
    """
    assert python(code).stdout.splitlines() == [
        "('/nowhere', ['/nowhere'], None, None)",
        "/nowhere",
        "('true', ['true'], None, None)",
        "0",
    ]
