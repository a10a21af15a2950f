"""The gunicorn workers, under a real arbiter."""

import contextlib
import http.client
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

PATIENCE = 30
FRAMEWORKS = {"UvicornWorker": "uvicorn_worker", "AiohttpWorker": "aiohttp"}

# Both applications answer "PID LOOP_PACKAGE". /held answers once the file `release` exists.
COMMON = """
import asyncio, logging, os, pathlib, time

logging.basicConfig(filename="log")

async def answer(path):
    if path == "/held":
        pathlib.Path("holding").touch()
        while not os.path.exists("release"):
            await asyncio.sleep(0.01)
    if path == "/blocking":
        time.sleep(0.3)
    package = type(asyncio.get_running_loop()).__module__.partition(".")[0]
    return f"{os.getpid()} {package}".encode()
"""
APPS = {
    "UvicornWorker": """
async def app(scope, receive, send):
    if scope["type"] == "http":
        body = await answer(scope["path"])
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": body})

async def broken(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.failed"})
""",
    "AiohttpWorker": """
from aiohttp import web

async def handle(request):
    return web.Response(body=await answer(request.path))

app = web.Application()
app.router.add_get("/{path:.*}", handle)

async def runner():
    return web.AppRunner(app)

async def broken():
    raise RuntimeError("cannot start")
""",
}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class Client(http.client.HTTPConnection):
    def pid(self, path="/"):
        """Make one request, with no retry, and return the worker that answered it."""
        self.request("GET", path)
        response = self.getresponse()
        pid, package = response.read().split()
        assert (response.status, package) == (200, b"pyloop")
        return int(pid)


@pytest.fixture(params=FRAMEWORKS)
def worker(request):
    for module in ("gunicorn", FRAMEWORKS[request.param]):
        if not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
    return request.param


@pytest.fixture
def serve(worker, tmp_path):
    """Start gunicorn; return its process and a function that makes clients."""
    (tmp_path / "site_under_test.py").write_text(COMMON + APPS[worker])

    def stop(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def start(*options, target="app"):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = [sys.executable, "-m", "gunicorn", f"--chdir={tmp_path}", *options]
        command += [f"--worker-class=pyloop.gunicorn.{worker}", f"--bind=fd://{listener.fileno()}"]
        process = subprocess.Popen(
            [*command, "--keep-alive=60", f"site_under_test:{target}"],
            env={**os.environ, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        stack.callback(stop, process)
        return process, lambda: contextlib.closing(Client(*listener.getsockname(), PATIENCE))

    with contextlib.ExitStack() as stack:
        yield start


def test_workers_share_the_load_and_reload_without_dropping_a_request(serve):
    process, connect = serve("--workers=2", "--preload")
    seen, done = set(), threading.Event()

    def visit(keep_alive):
        with connect() as client:
            while not done.wait(0.001):
                seen.add(client.pid())
                if not keep_alive:
                    client.close()

    def answered_by(count):
        wait_for(lambda: len(seen) >= count or any(visitor.done() for visitor in visitors))

    def alive(pid):
        return os.path.exists(f"/proc/{pid}")

    with ThreadPoolExecutor(4) as pool:
        visitors = [pool.submit(visit, keep_alive) for keep_alive in (True, False) * 2]
        try:
            answered_by(2)
            old = set(seen)
            process.send_signal(signal.SIGHUP)
            answered_by(4)
            wait_for(lambda: not any(map(alive, old)))
        finally:
            done.set()
        for visitor in visitors:
            visitor.result()
    assert (len(old), len(seen)) == (2, 4)


def test_stopping_finishes_requests_in_flight_and_on_their_way(serve, tmp_path):
    process, connect = serve()
    with connect() as busy, connect() as idle, ThreadPoolExecutor(1) as pool:
        pid = idle.pid()
        held = pool.submit(busy.pid, "/held")
        try:
            wait_for((tmp_path / "holding").exists)
            process.terminate()
            # The kept-alive connection is told to close by a response, never cut off.
            wait_for(lambda: idle.pid() == pid and idle.sock is None)
        finally:
            (tmp_path / "release").touch()
        assert held.result() == pid
    assert process.wait(PATIENCE) == 0


def test_one_setting_logs_the_line_that_blocks(serve, tmp_path):
    _, connect = serve("--env=PYLOOP_WATCH_MS=100")
    with connect() as client:
        client.pid("/blocking")
    line = COMMON.splitlines().index("        time.sleep(0.3)") + 1
    wait_for(lambda: f"site_under_test.py:{line}" in (tmp_path / "log").read_text())


def test_an_application_that_cannot_start_stops_the_arbiter(serve):
    process, _ = serve(target="broken")
    assert process.wait(PATIENCE) == 3


@pytest.mark.parametrize("worker", ["AiohttpWorker"], indirect=True)
def test_a_factory_may_return_its_own_runner(serve):
    process, connect = serve(target="runner")
    with connect() as client:
        assert client.pid() != process.pid


def test_a_worker_imports_only_its_own_framework(worker):
    code = f"""
import sys, pyloop.gunicorn
frameworks = {{"aiohttp", "uvicorn_worker"}}
assert not (frameworks | {{"gunicorn", "uvicorn"}}) & set(sys.modules)
assert pyloop.gunicorn.{worker} is pyloop.gunicorn.{worker}
print(*frameworks & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        FRAMEWORKS[worker]
    ]
