"""Child processes."""

import asyncio
import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE

from _support import open_fds, raises, run, same, until


async def output(*command, feed=None, **options):
    """Run a command that should succeed and return what it printed."""
    stdin = DEVNULL if feed is None else PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=stdin, stdout=PIPE, stderr=PIPE, **options
    )
    out, err = await process.communicate(feed)
    assert process.returncode == 0, f"status {process.returncode}: {err!r}"
    return out


def case_subprocess_can_open_dev_stdout(new_loop):
    """A child whose output is piped can write to /dev/stdout."""
    same(run(new_loop, lambda loop: output("sh", "-c", "echo hi >/dev/stdout")), b"hi\n")


def case_subprocess_user_and_group(new_loop):
    """The user and group options of Popen are accepted."""
    uid, gid = os.getuid(), os.getgid()
    same(int(run(new_loop, lambda loop: output("id", "-u", user=uid, group=gid))), uid)


def case_subprocess_umask_and_process_group(new_loop):
    """The umask and process_group options of Popen take effect."""
    code = "import os; print(oct(os.umask(0)), os.getpgrp() == os.getpid())"

    async def main(loop):
        out = await output(sys.executable, "-S", "-c", code, umask=0o027, process_group=0)
        same(out, b"0o27 True\n")

    run(new_loop, main)


def case_subprocess_skips_at_fork_hooks(new_loop):
    """Starting a program does not run os.register_at_fork() hooks."""
    calls = []
    os.register_at_fork(before=lambda: calls.append("before"))
    run(new_loop, lambda loop: output("true"))
    same(calls, [])


def case_subprocess_from_several_threads(new_loop):
    """Loops in different threads can start programs at the same time."""

    async def main(loop):
        for _ in range(15):
            await output("true")

    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(run, new_loop, main) for _ in range(4)]:
            job.result()


def case_subprocess_path_objects(new_loop):
    """The program, its arguments and cwd may all be Path objects."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "note").write_bytes(b"hi")
        command = Path(shutil.which("cat")), Path("note")
        same(run(new_loop, lambda loop: output(*command, cwd=Path(directory))), b"hi")


def case_subprocess_environment_is_exact(new_loop):
    """The child gets exactly the environment given, even an empty one."""

    async def main(loop):
        program = shutil.which("env")
        same(await output(program, env={}), b"")
        same(await output(program, env={"A": "b=c", b"D": b""}), b"A=b=c\nD=\n")

    run(new_loop, main)


def case_subprocess_ignores_replaced_sys_stdout(new_loop):
    """A child inherits descriptor 1 even when sys.stdout is not a real file."""

    async def main(loop):
        with contextlib.redirect_stdout(io.StringIO()):
            process = await asyncio.create_subprocess_exec("true")
        same(await process.wait(), 0)

    run(new_loop, main)


def case_subprocess_failure_names_the_missing_path(new_loop):
    """FileNotFoundError says whether the program or the working directory is missing."""

    async def main(loop):
        with tempfile.TemporaryDirectory() as directory:
            missing = os.path.join(directory, "missing")
            with raises(FileNotFoundError) as caught:
                await output(missing)
            same(caught[0].filename, missing)
            with raises(FileNotFoundError) as caught:
                await output("true", cwd=missing)
            same(caught[0].filename, missing)

    run(new_loop, main)


def case_subprocess_preexec_fn(new_loop):
    """preexec_fn runs in the child after its pipes are set up, and its failure is reported."""

    async def main(loop):
        same(await output("true", preexec_fn=lambda: os.write(1, b"hi")), b"hi")
        with raises(subprocess.SubprocessError):
            await output("true", preexec_fn=lambda: 1 / 0)

    run(new_loop, main)


def case_subprocess_close_kills_and_reaps(new_loop):
    """Closing the transport of a live child kills it, reaps it and tells the protocol."""
    seen = []

    class Watcher(asyncio.SubprocessProtocol):
        def process_exited(self):
            seen.append("exited")

        def connection_lost(self, exc):
            seen.append("lost")

    async def main(loop):
        transport, _ = await loop.subprocess_exec(Watcher, "sleep", "5")
        transport.close()
        await until(lambda: len(seen) == 2, "both callbacks")
        same((seen, transport.get_returncode()), (["exited", "lost"], -signal.SIGKILL))
        with raises(ChildProcessError):
            os.waitpid(transport.get_pid(), os.WNOHANG)

    run(new_loop, main)


def case_subprocess_stdin_of_exited_child(new_loop):
    """Feeding a child that has exited fails with a ConnectionError, at drain()."""

    async def main(loop):
        process = await asyncio.create_subprocess_exec("true", stdin=PIPE)
        await process.wait()
        await asyncio.sleep(0.02)
        process.stdin.write(b"late")
        with raises(ConnectionError):
            await process.stdin.drain()

    run(new_loop, main)


def case_subprocess_output_survives_a_slow_reader(new_loop):
    """Output that piles up unread is all there when it is finally read."""

    async def main(loop):
        process = await asyncio.create_subprocess_exec(
            "head", "-c", "170000", "/dev/zero", stdout=PIPE
        )
        await asyncio.sleep(0.2)
        same(len(await process.stdout.read()), 170000)
        same(await process.wait(), 0)

    run(new_loop, main)


def case_subprocess_large_input_and_output(new_loop):
    """communicate() feeds and reads megabytes without deadlock."""
    content = os.urandom(4 << 20)
    assert run(new_loop, lambda loop: output("cat", feed=content)) == content


def case_subprocess_descriptors_and_session(new_loop):
    """Only pass_fds are inherited; start_new_session and executable take effect."""

    async def main(loop):
        reading, writing = os.pipe()
        listed = await output("ls", "/proc/self/fd", pass_fds=[writing])
        same(set(map(int, listed.split())) - {3}, {0, 1, 2, writing})  # 3 is the listing's own
        os.close(reading)
        stat = await output("alias", "/proc/self/stat", executable="cat", start_new_session=True)
        same(stat.split()[0], stat.split()[5])

    run(new_loop, main)


def case_subprocess_signals_and_status(new_loop):
    """A signal gives a negative status, a cancelled wait() does no harm, and stderr can merge."""

    async def main(loop):
        process = await asyncio.create_subprocess_shell(
            "echo ready >&2; exec sleep 9", stdout=PIPE, stderr=subprocess.STDOUT
        )
        same(await process.stdout.readline(), b"ready\n")
        with raises(TimeoutError):
            await asyncio.wait_for(process.wait(), 0.001)
        process.terminate()
        same(await process.wait(), -signal.SIGTERM)

    run(new_loop, main)


def case_subprocess_leaves_other_children_alone(new_loop):
    """The loop does not reap, or block signals in, children that others started."""

    async def main(loop):
        with subprocess.Popen(["sh", "-c", "exit 5"]) as other:
            assert b"SigBlk:\t0000000000000000" in await output("cat", "/proc/self/status")
            same(other.wait(), 5)

    run(new_loop, main)


def case_subprocess_protocol_hears_everything(new_loop):
    """A protocol gets each pipe's data and end, the exit, and connection_lost() last."""
    seen = []

    class Spy(asyncio.SubprocessProtocol):
        def connection_made(self, transport):
            seen.append("made")

        def pipe_data_received(self, fd, data):
            seen.append((fd, data))

        def pipe_connection_lost(self, fd, exc):
            seen.append(fd)

        def process_exited(self):
            seen.append("exited")

        def connection_lost(self, exc):
            seen.append("lost")

    async def main(loop):
        transport, _ = await loop.subprocess_shell(Spy, "printf a; printf b >&2; exit 3")
        assert isinstance(transport.get_extra_info("subprocess"), subprocess.Popen)
        await until(lambda: "lost" in seen, "the end")
        same((seen[0], seen[-1], transport.get_returncode()), ("made", "lost", 3))
        same(set(seen[1:-1]), {(1, b"a"), (2, b"b"), 0, 1, 2, "exited"})
        transport.close()

    run(new_loop, main)


def case_subprocess_reaped_by_someone_else(new_loop):
    """wait() ends even when SIGCHLD is ignored, so that there is no status to collect."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    async def main(loop):
        process = await asyncio.create_subprocess_exec("cat", stdin=PIPE)
        process.stdin.close()
        same(await process.wait(), 255)

    run(new_loop, main)


def case_subprocess_many_at_once_leak_nothing(new_loop):
    """Children that exit together each get their own status, and leave no descriptor open."""

    async def status(number):
        process = await asyncio.create_subprocess_shell(f"exit {number}", stdout=PIPE)
        await process.communicate()
        return process.returncode

    async def main(loop):
        await status(0)
        before = open_fds()
        same(await asyncio.gather(*map(status, range(30))), list(range(30)))
        await until(lambda: open_fds() <= before, "the descriptors to be closed")

    run(new_loop, main)
