"""Building and importing pyloop, and plugging it into asyncio."""

import inspect
import shutil
import subprocess
import sys

import pytest
from support import ROOT, python

import pyloop


def test_import_is_silent_and_changes_nothing():
    code = """
        import asyncio, os, signal, sys, warnings
        warnings.simplefilter("error")
        def snapshot():
            modules = [m for name, m in sys.modules.items() if name.startswith("asyncio")]
            spaces = modules + [v for m in modules for v in vars(m).values() if isinstance(v, type)]
            return [dict(vars(s)) for s in spaces], os.listdir("/proc/self/task"), signal.getsignal(2)
        before, loaded = snapshot(), set(sys.modules)
        import pyloop
        assert [name for name in sys.modules if name.startswith("pyloop.")] == ["pyloop._core"]
        from pyloop import *
        assert snapshot() == before
        new = {name.partition(".")[0] for name in set(sys.modules) - loaded}
        print(new - sys.stdlib_module_names)
    """  # noqa: E501
    assert python(code).stdout == "{'pyloop'}\n"


def test_listing_the_package_is_silent():
    code = "import inspect, pyloop; print(*dict(inspect.getmembers(pyloop)))"
    listed = python(code, env={"PYTHONWARNINGS": "error"}).stdout.split()
    assert {*pyloop.__all__, "fs", "testing"} <= set(listed)
    assert ("install" in listed) == (sys.version_info < (3, 14))


def test_star_import_brings_no_module():
    assert not [name for name in pyloop.__all__ if inspect.ismodule(getattr(pyloop, name))]


def test_unknown_name():
    with pytest.raises(AttributeError, match="module 'pyloop' has no attribute 'setTimeout'"):
        pyloop.setTimeout  # noqa: B018


@pytest.mark.parametrize("target", ["subprocess.Popen", "asyncio.StreamReader"])
def test_a_mock_during_the_first_run_does_not_outlive_its_patch(target):
    code = """
        import asyncio, sys, pyloop
        from unittest import mock
        with mock.patch(sys.argv[1]):
            pyloop.run(asyncio.sleep(0))
        async def main():
            child = await asyncio.create_subprocess_exec("echo", "hi", stdout=-1)
            server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            print(await child.communicate(), await reader.read())
            writer.close()
            server.close()
        pyloop.run(main())
    """
    assert python(code, target).stdout == "(b'hi\\n', None) b''\n"


def test_a_missing_build_is_named(tmp_path):
    shutil.copytree(ROOT / "pyloop", tmp_path / "pyloop", ignore=shutil.ignore_patterns("*.so"))
    command = [sys.executable, "-S", "-c", "import pyloop"]
    error = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert f"has no extension built for {sys.implementation.cache_tag}" in error


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ("sys.platform = 'darwin'", "runs on Linux only, and this platform is darwin"),
        ("sys.platform = 'win32'", "runs on Linux only, and this platform is win32"),
        ("sys.implementation.name = 'pypy'", "runs on CPython only"),
        ("os.environ['PATH'] = sys.argv[1]", "apt-get install libuv1-dev pkg-config"),
        ("os.environ['PKG_CONFIG_LIBDIR'] = sys.argv[1]", "headers of libuv 1.44 or newer"),
        ("os.environ['PKG_CONFIG_PATH'] = sys.argv[1] + '/old'", "headers of libuv 1.44 or newer"),
    ],
)
def test_the_build_stops_clearly(machine, message, tmp_path):
    pytest.importorskip("setuptools")
    (tmp_path / "old").mkdir()
    (tmp_path / "old/libuv.pc").write_text("Name: libuv\nDescription: old\nVersion: 1.43.0\n")
    code = f"import os, runpy, sys, setuptools; {machine}; runpy.run_path(sys.argv[2])"
    error = python(code, tmp_path, ROOT / "setup.py", env={"PKG_CONFIG_PATH": ""}, status=1).stderr
    assert message in error
    assert "Traceback" not in error


def test_no_wheel_is_made_without_the_notice_of_libuv(tmp_path):
    command = [ROOT / "scripts/repair-wheel", "any.whl", tmp_path]
    done = subprocess.run(command, env={"LIBUV_LICENSE": tmp_path / "no"}, capture_output=True)
    assert done.returncode == 1
    assert b"must hold its licence notice" in done.stderr


def test_install_makes_asyncio_use_pyloop():
    code = """
        import asyncio, pyloop
        async def main():
            return type(asyncio.get_running_loop()) is pyloop.Loop
        pyloop.install()
        print(asyncio.run(main()), isinstance(asyncio.get_event_loop_policy(), pyloop.EventLoopPolicy))
    """  # noqa: E501
    assert python(code).stdout == "True True\n"


def test_extension_exports_only_its_init_function():
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", pyloop._core.__file__], text=True
    )
    ours = [
        line.split()[-1] for line in symbols.splitlines() if not line.split()[-1].startswith("_")
    ]
    assert ours == ["PyInit__core"]
