"""Web servers under the load generator. Each imports only its own framework."""

import asyncio
import json
import struct
from contextlib import ExitStack, suppress
from typing import Any

from .. import tools
from ..load import Load
from ..trial import HOST, Trial, expect, payload
from .network import port_of

GET = f"GET /items/7 HTTP/1.1\r\nHost: {HOST}\r\nAccept: */*\r\n\r\n".encode()
UPGRADE = (
    f"GET / HTTP/1.1\r\nHost: {HOST}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: cHlsb29wIGJlbmNobWFyaw==\r\n\r\n"
).encode()


def _http_load(port: int, connections: int, body: bytes, tls: bool) -> Load:
    return Load(port, connections, GET, body, "tls" if tls else "tcp", framing="http")


async def _on_uvicorn(trial: Trial, app: Any, body: bytes, connections: int, tls: bool) -> None:
    import uvicorn

    config = uvicorn.Config(
        app,
        host=HOST,
        port=0,
        http="httptools",
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        ssl_certfile=tools.CERTIFICATE if tls else None,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    # What serve() does, less its signal handlers and the 0.2 s that it takes to stop.
    await server.startup()
    await server.on_tick(0)
    ticking = asyncio.create_task(server.main_loop())
    with port_of(server.servers[0]) as port:
        await _http_load(port, connections, body, tls).measure(trial)
    ticking.cancel()


async def uvicorn_plain(trial: Trial, connections: int, size: int, tls: bool = False) -> None:
    body = payload(size)
    headers = [(b"content-type", b"application/octet-stream"), (b"content-length", b"%d" % size)]

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    await _on_uvicorn(trial, app, body, connections, tls)


async def uvicorn_fastapi(trial: Trial, connections: int, size: int, tls: bool = False) -> None:
    from fastapi import FastAPI

    app, text = FastAPI(), "x" * size

    @app.get("/items/{number}")
    async def item(number: int) -> dict[str, int | str]:
        return {"number": number, "text": text}

    body = json.dumps(await item(7), separators=(",", ":")).encode()
    await _on_uvicorn(trial, app, body, connections, tls)


def _observe(stack: ExitStack, *, health: bool, trace: bool) -> tuple[Any, Any]:
    import pyloop

    histogram = recording = None
    if health:
        histogram = stack.enter_context(pyloop.monitor_event_loop_delay())
        stack.enter_context(pyloop.watch())
    if trace:
        recording = stack.enter_context(pyloop.trace())
    return histogram, recording


async def uvicorn_watched(trial: Trial, **shape: Any) -> None:
    with ExitStack() as stack:
        histogram, _ = _observe(stack, health=True, trace=False)
        await uvicorn_plain(trial, **shape)
        await asyncio.sleep(0.02)
    expect(histogram.count > 0, True)


async def uvicorn_traced(trial: Trial, **shape: Any) -> None:
    with ExitStack() as stack:
        _, recording = _observe(stack, health=False, trace=True)
        await uvicorn_plain(trial, **shape)
    expect(len(recording.events) > 0, True)


async def uvicorn_switched_off(trial: Trial, **shape: Any) -> None:
    with ExitStack() as stack:
        _observe(stack, health=True, trace=True)
        await asyncio.sleep(0)
    await uvicorn_plain(trial, **shape)


async def aiohttp_server(trial: Trial, connections: int, size: int, tls: bool = False) -> None:
    from aiohttp import web

    body = payload(size)

    async def item(request: web.Request) -> web.Response:
        return web.Response(body=body)

    app = web.Application()
    app.router.add_get("/items/{number}", item)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, HOST, 0, ssl_context=tools.server_context(tls)).start()
    await _http_load(runner.addresses[0][1], connections, body, tls).measure(trial)
    await runner.cleanup()


def _binary_frame(message: bytes, *, masked: bool) -> bytes:
    """A WebSocket frame. The mask is all zeros, which the server applies like any other."""
    size, flag = len(message), 0x80 if masked else 0
    if size < 126:
        length = struct.pack("!B", flag | size)
    elif size < 65536:
        length = struct.pack("!BH", flag | 126, size)
    else:
        length = struct.pack("!BQ", flag | 127, size)
    return b"\x82" + length + bytes(4 if masked else 0) + message


async def websockets_echo(trial: Trial, connections: int, size: int, tls: bool = False) -> None:
    from websockets.asyncio.server import ServerConnection, serve
    from websockets.exceptions import ConnectionClosed

    async def echo(connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            async for message in connection:
                await connection.send(message)

    request, reply = (_binary_frame(payload(size), masked=masked) for masked in (True, False))
    context = tools.server_context(tls)
    with port_of(await serve(echo, HOST, 0, ssl=context, ping_interval=None)) as port:
        load = Load(port, connections, request, reply, "tls" if tls else "tcp", upgrade=UPGRADE)
        await load.measure(trial)
