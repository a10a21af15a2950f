"""Gunicorn workers that run on pyloop.

    gunicorn -k pyloop.gunicorn.UvicornWorker module:asgi_app     (needs uvicorn-worker)
    gunicorn -k pyloop.gunicorn.AiohttpWorker module:aiohttp_app  (needs aiohttp)

Each class is built on first use, so that asking for one imports only its own framework.
"""

import asyncio
import inspect
import signal
import socket
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any

import pyloop
from pyloop.health import watch_from_environment

UvicornWorker: type[Any]
AiohttpWorker: type[Any]

_DRAIN_S = 2.0
_DRAIN_STEP_S = 0.1


def _drain_limit_s(worker: Any) -> float:
    return min(_DRAIN_S, float(worker.cfg.graceful_timeout) / 2)


async def _drain(
    worker: Any, connections: Callable[[], Collection[Any]], retire: Callable[[Any], None]
) -> None:
    """Stop accepting, and give each open connection time for one last request.

    Both frameworks close idle connections as soon as they stop, which loses any request that is
    on its way. retire(connection) makes the next response say `Connection: close` instead.
    """
    loop = asyncio.get_running_loop()
    for listener in worker.sockets:
        # Closing the server now would drop clients that are accepted but have no transport yet.
        loop.remove_reader(listener.fileno())
    deadline = loop.time() + _drain_limit_s(worker)
    retired: set[Any] = set()
    while True:
        for connection in set(connections()) - retired:
            retired.add(connection)
            retire(connection)
        await asyncio.sleep(_DRAIN_STEP_S)
        if not connections() or loop.time() >= deadline:
            return


def _retire_uvicorn_connection(connection: Any) -> None:
    if not hasattr(connection, "app"):  # it has yet to pick an HTTP version, and is then replaced
        return
    app = connection.app

    async def last_request(scope: Any, receive: Any, send: Any) -> None:
        async def send_closing(message: Any) -> None:
            if message["type"] == "http.response.start":
                headers: Iterable[Any] = message.get("headers", ())
                message = {**message, "headers": [*headers, (b"connection", b"close")]}
            await send(message)

        await app(scope, receive, send_closing if scope.get("http_version") == "1.1" else send)

    connection.app = last_request


def _retire_aiohttp_connection(connection: Any) -> None:
    handle = connection._request_handler

    async def last_request(request: Any) -> Any:
        # As if the client had asked, which also covers streamed and raised responses.
        request._message = request._message._replace(should_close=True)
        return await handle(request)

    if handle is not None:  # None once the connection is lost
        connection._request_handler = last_request


def _uvicorn_worker() -> type[Any]:
    import uvicorn
    import uvicorn_worker  # type: ignore[import-untyped]
    from gunicorn.arbiter import Arbiter

    class UvicornWorker(uvicorn_worker.UvicornWorker):  # type: ignore[misc]
        """Serves an ASGI application. A subclass may set uvicorn's options in CONFIG_KWARGS."""

        def run(self) -> None:
            worker = self

            class Server(uvicorn.Server):
                async def startup(self, sockets: list[socket.socket] | None = None) -> None:
                    loop = asyncio.get_running_loop()
                    loop.add_signal_handler(signal.SIGQUIT, self.handle_exit, signal.SIGQUIT, None)
                    await super().startup(sockets)

                def http_connections(self) -> list[Any]:
                    """Those that a request may be on its way to: WebSockets are left out."""
                    connections = self.server_state.connections
                    return [c for c in connections if ".protocols.websockets." not in c.__module__]

                async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                    await _drain(worker, self.http_connections, _retire_uvicorn_connection)
                    await super().shutdown(sockets)

            self.config.app = self.wsgi
            server = Server(self.config)
            with watch_from_environment():
                pyloop.run(server.serve(self.sockets))
            if not server.started:
                sys.exit(Arbiter.WORKER_BOOT_ERROR)

    return UvicornWorker


def _aiohttp_worker() -> type[Any]:
    from aiohttp import web
    from aiohttp.worker import GunicornWebWorker

    class AiohttpWorker(GunicornWebWorker):
        """Serves an Application, or an `async def` that returns one or an AppRunner."""

        wsgi: Any

        def init_process(self) -> None:
            self.loop = pyloop.new_event_loop()
            asyncio.set_event_loop(self.loop)
            super(GunicornWebWorker, self).init_process()  # aiohttp's would make a stock loop

        def run(self) -> None:
            self._target, self.wsgi = self.wsgi, self._make_runner
            with watch_from_environment():
                super().run()

        async def _make_runner(self) -> web.AppRunner:
            target = self._target
            app = await target() if inspect.iscoroutinefunction(target) else target
            if not isinstance(app, web.AppRunner):
                app = web.AppRunner(
                    app,
                    logger=self.log,
                    access_log=self.log.access_log if self.cfg.accesslog else None,
                    access_log_format=self._get_valid_log_format(self.cfg.access_log_format),
                    keepalive_timeout=self.cfg.keepalive,
                    shutdown_timeout=0.95 * (self.cfg.graceful_timeout - _drain_limit_s(self)),
                )
            worker = self

            class DrainingRunner(type(app)):  # type: ignore[misc]
                __slots__ = ()

                async def cleanup(self) -> None:
                    server = self.server
                    await _drain(worker, lambda: server.connections, _retire_aiohttp_connection)
                    await super().cleanup()

            app.__class__ = DrainingRunner  # the runner may be the user's, and it has slots
            return app

    return AiohttpWorker


def __getattr__(name: str) -> type[Any]:
    builders = {"UvicornWorker": _uvicorn_worker, "AiohttpWorker": _aiohttp_worker}
    if name not in builders:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    worker = globals()[name] = builders[name]()
    worker.__qualname__ = name
    return worker
