"""The worker for aiohttp's applications."""

import asyncio
import inspect
from typing import Any

from aiohttp import web
from aiohttp.worker import GunicornWebWorker

from pyloop._loop import new_event_loop
from pyloop.gunicorn._draining import drain, drain_limit_s
from pyloop.health import watch_from_environment


def _retire(connection: Any) -> None:
    handle = connection._request_handler

    async def last_request(request: Any) -> Any:
        # As if the client had asked, which also covers streamed and raised responses.
        request._message = request._message._replace(should_close=True)
        return await handle(request)

    if handle is not None:  # None once the connection is lost
        connection._request_handler = last_request


class AiohttpWorker(GunicornWebWorker):
    """Serves an Application, or an `async def` that returns one or an AppRunner."""

    wsgi: Any

    def init_process(self) -> None:
        self.loop = new_event_loop()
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
                shutdown_timeout=0.95 * (self.cfg.graceful_timeout - drain_limit_s(self)),
            )
        worker = self

        class DrainingRunner(type(app)):  # type: ignore[misc]
            __slots__ = ()

            async def cleanup(self) -> None:
                server = self.server
                await drain(worker, lambda: server.connections, _retire)
                await super().cleanup()

        app.__class__ = DrainingRunner  # the runner may be the user's, and it has slots
        return app
