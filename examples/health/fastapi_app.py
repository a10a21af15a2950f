"""A FastAPI app with one blocking handler. The watchdog logs its line and the request.

uvicorn fastapi_app:app --app-dir examples/health --loop pyloop:new_event_loop
"""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager
from contextvars import ContextVar

from fastapi import Depends, FastAPI, Request

import pyloop

request_id: ContextVar[str] = ContextVar("request_id")
numbers = itertools.count(1)


async def label_request(request: Request) -> None:
    request_id.set(f"{next(numbers)} {request.method} {request.url.path}")


@asynccontextmanager
async def lifespan(app: FastAPI):
    with pyloop.watch(threshold_ms=250, context_vars=[request_id]):
        yield


app = FastAPI(lifespan=lifespan, dependencies=[Depends(label_request)])


@app.get("/patient")
async def patient() -> str:
    await asyncio.sleep(0.3)
    return "nobody else waited"


@app.get("/blocking")
async def blocking() -> str:
    time.sleep(0.3)
    return "everybody waited"
