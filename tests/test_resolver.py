"""loop.getaddrinfo() gives what socket.getaddrinfo() would give now."""

import asyncio
import itertools
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, python

import pyloop
from pyloop import _core


@pytest.fixture
def loop():
    made = pyloop.new_event_loop()
    made.set_debug(False)
    for _ in range(3):
        look_up(made)
    yield made
    made.close()


def look_up(loop, host="localhost", port=80, **options):
    return loop.run_until_complete(loop.getaddrinfo(host, port, **options))


def outcome(function, *args, **options):
    try:
        return repr(function(*args, **options))
    except (OSError, TypeError, ValueError, OverflowError) as error:
        return repr(error)


def test_answers_and_errors_are_the_systems(loop):
    hosts = ["localhost", "LocalHost", b"localhost", "127.0.0.1", "::1", None, 5]
    ports = [80, "80", 1, True, 1.0, None, "http", "no-such-service", [], 2**70]
    options = [
        {},
        {"type": socket.SOCK_STREAM},
        {"family": socket.AF_INET, "type": socket.SOCK_DGRAM},
        {"family": 0.0},
        {"family": 12345},
        {"flags": socket.AI_CANONNAME},
        {"flags": socket.AI_NUMERICHOST},
        {"flags": socket.AI_PASSIVE},
    ]
    for host, port, option in itertools.product(hosts, ports, options):
        expected = outcome(socket.getaddrinfo, host, port, **option)
        assert [outcome(look_up, loop, host, port, **option) for _ in "ab"] == [expected] * 2


def test_a_caller_cannot_change_the_next_answer(loop):
    for _ in range(3):
        found = look_up(loop, port=81)
        assert found == socket.getaddrinfo("localhost", 81)
        found.clear()


def test_a_lookup_lets_the_loop_turn(loop):
    async def main():
        log = []
        loop.call_soon(log.append, "callback")
        await loop.getaddrinfo("localhost", 80)
        return log.copy()

    assert loop.run_until_complete(main()) == ["callback"]


@pytest.mark.parametrize("name", ["socket.getaddrinfo", "_socket.getaddrinfo"])
def test_a_patched_resolver_is_used_in_another_thread(loop, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(name, lambda *_: [(2, 1, 6, threading.current_thread().name, ("::2", 1))])
        assert look_up(loop)[0][3].startswith("asyncio_")
    assert look_up(loop) == socket.getaddrinfo("localhost", 80)


def test_an_overridden_run_in_executor_is_used(loop):
    async def record(*args):
        return args

    loop.run_in_executor = record
    assert look_up(loop) == (None, socket.getaddrinfo, "localhost", 80, 0, 0, 0, 0)


def test_a_custom_default_executor_is_used(loop):
    class Pool(ThreadPoolExecutor):
        def submit(self, function, *args):
            return super().submit(lambda: function)

    loop.set_default_executor(Pool())
    assert look_up(loop) is socket.getaddrinfo


def test_no_lookup_after_shutdown(loop):
    loop.run_until_complete(loop.shutdown_default_executor())
    with pytest.raises(RuntimeError, match="shutdown"):
        look_up(loop)


def test_kept_answers_are_few(loop):
    async def main():
        await asyncio.gather(*(loop.getaddrinfo("127.0.0.1", port) for port in range(1000)))

    loop.run_until_complete(main())
    assert len(loop._answers) < 300


def test_every_lookup_is_audited():
    code = """
        import asyncio, sys, pyloop
        sys.addaudithook(lambda name, args: name == "socket.getaddrinfo" and print(args))
        async def main():
            for _ in range(4):
                await asyncio.get_running_loop().getaddrinfo("localhost", 80)
        pyloop.run(main())
    """
    assert python(code).stdout == "('localhost', 80, 0, 0, 0)\n" * 4


def test_a_file_that_just_changed_has_no_stamp(tmp_path):
    path = tmp_path / "hosts"
    assert _core.stamp_files(bytes(path)) is not None
    path.touch()
    assert _core.stamp_files(bytes(path)) is None


CHANGING_MACHINE = """
import fcntl, socket, struct, subprocess, sys, time, pathlib, pyloop
hosts, sources = (pathlib.Path(sys.argv[1], name) for name in ("hosts", "nsswitch.conf"))
hosts.write_text("127.0.0.1 both\\n::1 both\\n127.0.0.2 one # 127.0.0.9 one\\n")
sources.write_text("hosts: files\\n")
for path in hosts, sources:
    subprocess.run(["mount", "--bind", path, "/etc/" + path.name], check=True)
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # bring it up
time.sleep(2.1)
loop = pyloop.new_event_loop()
def check(host):
    for _ in range(3):
        found = loop.run_until_complete(loop.getaddrinfo(host, 80, type=1))
        assert found == socket.getaddrinfo(host, 80, type=1), found
    print(*(entry[4][0] for entry in found))
check("both"), check("one")
print(len(loop._answers))
pathlib.Path("/proc/sys/net/ipv6/conf/lo/disable_ipv6").write_text("1")
check("both")
for address in "127.0.0.3", "127.0.0.4":
    hosts.write_text(hosts.read_text()[:24] + address + " one # 127.0.0.9 one\\n")
    check("one")
"""


def test_answers_follow_the_hosts_file_and_the_routes(tmp_path):
    """In private namespaces, where the machine's own files and network are out of reach."""
    private = ["unshare", "--map-root-user", "--mount", "--net"]
    probe = f"{' '.join(private)} test -w /proc/sys/net/ipv6/conf/lo/disable_ipv6"
    if subprocess.run(probe, shell=True, capture_output=True).returncode != 0:
        pytest.skip("needs private namespaces and IPv6")
    command = [*private, sys.executable, "-c", CHANGING_MACHINE, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    expected = ["::1 127.0.0.1", "127.0.0.2", "2", "127.0.0.1 ::1", "127.0.0.3", "127.0.0.4"]
    assert done.stdout.splitlines() == expected, done.stderr
