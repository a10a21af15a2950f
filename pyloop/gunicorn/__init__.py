"""Gunicorn workers that run on pyloop.

    gunicorn -k pyloop.gunicorn.UvicornWorker module:asgi_app     (needs uvicorn-worker)
    gunicorn -k pyloop.gunicorn.AiohttpWorker module:aiohttp_app  (needs aiohttp)

Each class loads on first use, so that asking for one imports only its own framework.
"""

from importlib import import_module
from typing import Any

UvicornWorker: type[Any]
AiohttpWorker: type[Any]

_HOMES = {"UvicornWorker": "_uvicorn", "AiohttpWorker": "_aiohttp"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
