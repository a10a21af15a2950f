"""Throwaway PostgreSQL and Redis servers on loopback, for the client rows."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob

from . import tools
from .trial import HOST


class ServiceError(Exception):
    """A server is not installed, or did not start."""


def program(name: str) -> str:
    """Debian keeps PostgreSQL's programs off the PATH."""
    installed = sorted(glob(f"/usr/lib/postgresql/*/bin/{name}"))
    found = installed[-1] if installed else shutil.which(name)
    if found is None:
        raise ServiceError(f"{name} is not installed")
    return found


@contextmanager
def _serving(command: list[object], probe: list[object], **options: object) -> Iterator[None]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tools.running(command, **quiet, **options) as server:
        deadline = time.monotonic() + 30
        while subprocess.call([str(word) for word in probe], **quiet):
            if server.poll() is not None or time.monotonic() > deadline:
                raise ServiceError(f"{command[0]} did not start")
            time.sleep(0.05)
        yield


@contextmanager
def _postgres(port: int, directory: str) -> Iterator[None]:
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
    if user:
        shutil.chown(directory, user)
    create = [program("initdb"), "--no-sync", "--auth=trust", "--username=bench", directory]
    created = subprocess.run(create, user=user, cwd=directory, capture_output=True, text=True)
    if created.returncode:
        raise ServiceError(created.stderr.strip())
    address = ["-h", HOST, "-p", port]
    command = [program("postgres"), "-D", directory, "-k", directory, "-F", *address]
    with _serving(command, [program("pg_isready"), *address], user=user, cwd=directory):
        yield


@contextmanager
def _redis(port: int, directory: str) -> Iterator[None]:
    command = [program("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
    with _serving(command, [program("redis-cli"), "-h", HOST, "-p", port, "ping"], cwd=directory):
        yield


@contextmanager
def started(service: str | None) -> Iterator[dict[str, int]]:
    """Runs a row's server, if it has one, and gives the arguments that tell the row where."""
    if service is None:
        yield {}
        return
    with tools.listener() as sock:
        port = sock.getsockname()[1]
    start = {"postgres": _postgres, "redis": _redis}[service]
    with tempfile.TemporaryDirectory(prefix="pyloop-bench-") as directory, start(port, directory):
        yield {"port": port}
