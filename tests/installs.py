"""Each way to install pyloop, in a clean environment outside the checkout. See `make test-dist`.

The wheel and the sdist are those in dist/. The install from git is of the last commit.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.timeout(900)

CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("PY")}
# Covers every libuv that the dynamic linker knows with an empty file, for this command only.
HIDE_LIBUV = """
    for library in $(/sbin/ldconfig -p | awk '/libuv[.]so/ { print $NF }'); do
        mount --bind /dev/null "$library" || exit
    done
    exec "$@"
"""
WITHOUT_LIBUV = ["unshare", "--map-root-user", "--mount", "sh", "-c", HIDE_LIBUV, "sh"]


def built(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


@pytest.fixture
def run(tmp_path):
    """Runs a command in a directory that has only the demo and a new environment, `env`."""

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=CLEAN, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    shutil.copy(ROOT / "examples/demo.py", tmp_path)
    run(sys.executable, "-m", "venv", "env")
    return run


def check_demo(run, *wrapper):
    run("env/bin/pip", "install", "uvicorn")
    printed = run(*wrapper, "env/bin/python", "demo.py")
    assert "check   set_immediate" in printed
    assert "uvicorn on pyloop answered 20,000 requests" in printed


def test_wheel_runs_without_the_libuv_of_the_system(run):
    run("env/bin/pip", "install", built("*.whl"))
    load = "import ctypes; ctypes.CDLL('libuv.so.1')"
    assert "OSError" in run(*WITHOUT_LIBUV, "env/bin/python", "-c", load, status=1)
    job = "import pyloop; pyloop.run_script(lambda: pyloop.fs.read_file('demo.py').then(print))"
    assert "import pyloop" in run(*WITHOUT_LIBUV, "env/bin/python", "-c", job)
    assert "--trace" in run("env/bin/pyloop", "run", "--help")
    run("env/bin/pip", "install", "pytest")
    assert "--pyloop" in run("env/bin/pytest", "--help")
    check_demo(run, *WITHOUT_LIBUV)


def test_sdist(run):
    run("env/bin/pip", "install", built("*.tar.gz"))
    check_demo(run)


def test_git(run):
    run("env/bin/pip", "install", f"git+{ROOT.resolve().as_uri()}")
    check_demo(run)


def test_wheel_holds_the_package_libuv_and_both_licences():
    with zipfile.ZipFile(built("*manylinux*.whl")) as wheel:
        names = [name for name in wheel.namelist() if not name.endswith("/")]
        notices = {Path(name).name: wheel.read(name) for name in names if "/licenses/" in name}
    sources = {
        str(path.relative_to(ROOT))
        for path in (ROOT / "pyloop").rglob("*.*")
        if path.suffix not in (".pyc", ".so")
    }
    assert {name for name in names if name.startswith("pyloop/") and ".so" not in name} == sources
    assert [name for name in names if ".libs/libuv-" in name]
    assert notices["LICENSE"] == (ROOT / "LICENSE").read_bytes()
    assert b"libuv project contributors" in notices["LICENSE.libuv"]
    assert b"Permission is hereby granted" in notices["LICENSE.libuv"]
