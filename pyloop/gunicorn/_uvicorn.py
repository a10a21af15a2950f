"""The worker for ASGI applications."""

import asyncio
import signal
import socket
import sys
from collections.abc import Iterable
from typing import Any

import uvicorn
import uvicorn_worker  # type: ignore[import-untyped]
from gunicorn.arbiter import Arbiter

from pyloop import _run
from pyloop.gunicorn._draining import drain
from pyloop.health import watch_from_environment


def _retire(connection: Any) -> None:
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
                await drain(worker, self.http_connections, _retire)
                await super().shutdown(sockets)

        self.config.app = self.wsgi
        server = Server(self.config)
        with watch_from_environment():
            _run.run(server.serve(self.sockets))
        if not server.started:
            sys.exit(Arbiter.WORKER_BOOT_ERROR)
