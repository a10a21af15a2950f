"""uvicorn and aiohttp answer wrk on pyloop."""

import os
import re
import shutil
import socket
import subprocess
import sys
import urllib.request

import pytest
from support import ROOT

ASGI = """
import asyncio

async def app(scope, receive, send):
    body = type(asyncio.get_running_loop()).__module__.encode()
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
"""
AIOHTTP = """
import asyncio, socket, sys, pyloop
from aiohttp import web

async def index(request):
    return web.Response(text=type(asyncio.get_running_loop()).__module__)

app = web.Application()
app.router.add_get("/", index)
web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])), loop=pyloop.new_event_loop(), print=None)
"""  # noqa: E501
UVICORN = "-m uvicorn app:app --loop pyloop:new_event_loop --lifespan off --log-level warning --fd"


@pytest.mark.skipif(not shutil.which("wrk"), reason="needs wrk")
@pytest.mark.parametrize(
    ("name", "source", "command"),
    [("uvicorn", ASGI, UVICORN), ("aiohttp", AIOHTTP, "app.py")],
    ids=["uvicorn", "aiohttp"],
)
def test_server_answers_wrk(tmp_path, name, source, command):
    pytest.importorskip(name)
    (tmp_path / "app.py").write_text(source)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = "http://{}:{}/".format(*listener.getsockname())
        server = subprocess.Popen(
            [sys.executable, *command.split(), str(listener.fileno())],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        )
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=60) as response:
            assert response.read().startswith(b"pyloop")
        load = ["wrk", "-t1", "-c20", "-d1s", "--timeout", "30s", url]
        report = subprocess.check_output(load, text=True)
    finally:
        server.terminate()
        errors = server.communicate(timeout=60)[1]
    assert int(re.search(r"(\d+) requests in", report)[1]) > 20
    assert "errors" not in report and "Non-2xx" not in report, report
    assert errors == ""
