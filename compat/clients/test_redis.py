"""redis-py against Redis, over TCP, TLS and a Unix socket."""

import asyncio
import random

import pytest
from redis.asyncio import Redis

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["tcp", "tls", "unix"])
async def client(request, redis_server):
    async with Redis(**redis_server[request.param], socket_timeout=50) as client:
        await client.flushall()
        yield client


async def test_concurrent_commands(client):
    counts = await asyncio.gather(*(client.incr("count") for _ in range(20)))
    assert sorted(counts) == list(range(1, 21))


async def test_long_pipeline(client):
    async with client.pipeline() as pipeline:
        for _ in range(10_000):
            pipeline.incr("count")
        assert await pipeline.execute() == list(range(1, 10_001))


async def test_large_value(client):
    value = random.Random(0).randbytes(8 << 20)
    await client.set("large", value)
    assert await client.get("large") == value


async def test_publish_and_subscribe(client):
    async with client.pubsub() as subscription:
        await subscription.subscribe("news")
        messages = subscription.listen()
        assert (await anext(messages))["type"] == "subscribe"
        for number in range(100):
            await client.publish("news", number)
        assert [int((await anext(messages))["data"]) for _ in range(100)] == list(range(100))
        await messages.aclose()


async def test_cancelled_command_leaves_no_stray_reply(client):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.blpop(["empty"]), 0.2)
    assert await client.echo("mine") == b"mine"


async def test_reconnects_after_being_killed(client):
    before = await client.client_id()
    await client.client_kill_filter(_id=before, skipme=False)
    assert await client.client_id() != before
