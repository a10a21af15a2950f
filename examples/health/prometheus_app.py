"""An ASGI app whose /metrics adds up all gunicorn workers.

PROMETHEUS_MULTIPROC_DIR=$(mktemp -d) gunicorn prometheus_app:app --workers 2 \
    --chdir examples/health --worker-class pyloop.gunicorn.UvicornWorker
"""

import os
import time
from contextlib import asynccontextmanager

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from pyloop.health.prometheus import Collector


@asynccontextmanager
async def lifespan(app: FastAPI):
    with Collector():
        yield
    mark_process_dead(os.getpid())


app = FastAPI(lifespan=lifespan)
all_workers = CollectorRegistry()
MultiProcessCollector(all_workers)


@app.get("/metrics")
def metrics() -> Response:
    return Response(generate_latest(all_workers), media_type=CONTENT_TYPE_LATEST)


@app.get("/blocking")
async def blocking() -> int:
    time.sleep(0.5)
    return os.getpid()
