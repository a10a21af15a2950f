"""Starting servers for the health tests."""

import os
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

from support import ROOT

EXAMPLES = ROOT / "examples" / "health"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as page:
        return page.read().decode()


@contextmanager
def serve(log, *command, env=(), address=r"http://(127\.0\.0\.1:\d+)"):
    """Run a command that logs the port it was given, and yield its URL."""
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{EXAMPLES}", **dict(env)}
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment) as process,
    ):
        try:
            found = wait_for(
                lambda: re.search(address, log.read_text()) or process.poll() is not None
            )
            assert process.poll() is None, log.read_text()
            yield f"http://{found[1]}"
        finally:
            process.terminate()


def gunicorn(log, app, workers, env=()):
    options = ["-b", "127.0.0.1:0", "-w", str(workers), "-k", "pyloop.gunicorn.UvicornWorker"]
    return serve(log, sys.executable, "-m", "gunicorn", *options, app, env=env)
