"""The loop's calls that use other threads and processes."""

import asyncio
from collections.abc import Callable
from typing import Any

from pyloop._asyncio_bridge import AsyncioLoop


class ExecutorLoop(AsyncioLoop):
    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        future = super().run_in_executor(executor, func, *args)
        self._holds[future] = "ExecutorJob"
        future.add_done_callback(self._holds.pop)
        return future
