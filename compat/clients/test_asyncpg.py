"""asyncpg against PostgreSQL, over TCP, TLS and a Unix socket."""

import asyncio
import random

import asyncpg
import pytest

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["tcp", "tls", "unix"])
async def pool(request, postgres, client_context):
    async with asyncpg.create_pool(
        host=postgres["directory"] if request.param == "unix" else "127.0.0.1",
        port=postgres["port"],
        ssl=client_context if request.param == "tls" else False,
        user="test",
        database="postgres",
        min_size=2,
        max_size=5,
    ) as pool:
        encrypted = await pool.fetchval("select ssl from pg_stat_ssl where pid = pg_backend_pid()")
        assert encrypted == (request.param == "tls")
        yield pool


async def test_concurrent_queries(pool):
    answers = await asyncio.gather(*(pool.fetchval("select $1::int * 2", n) for n in range(300)))
    assert answers == list(range(0, 600, 2))


async def test_large_value(pool):
    value = random.Random(0).randbytes(8 << 20)
    assert await pool.fetchval("select $1::bytea", value) == value


async def test_copy_then_cursor(pool):
    rows = [(n, f"row {n}") for n in range(30_000)]
    async with pool.acquire() as connection, connection.transaction():
        await connection.execute("create temp table t (n int, s text) on commit drop")
        await connection.copy_records_to_table("t", records=rows)
        cursor = connection.cursor("select * from t order by n", prefetch=1000)
        assert [tuple(row) async for row in cursor] == rows


async def test_timeout_cancels_the_query(pool):
    async with pool.acquire() as connection:
        with pytest.raises(TimeoutError):
            await connection.execute("select pg_sleep(50)", timeout=0.2)
        assert await connection.fetchval("select 1") == 1


async def test_notification(pool):
    heard = asyncio.Queue()

    def listener(connection, pid, channel, payload):
        heard.put_nowait(payload)

    async with pool.acquire() as connection:
        await connection.add_listener("news", listener)
        await pool.execute("notify news, 'hello'")
        assert await heard.get() == "hello"
        await connection.remove_listener("news", listener)


async def test_pool_recovers_from_a_killed_backend(pool):
    with pytest.raises((asyncpg.ConnectionDoesNotExistError, asyncpg.AdminShutdownError)):
        await pool.execute("select pg_terminate_backend(pg_backend_pid()), pg_sleep(50)")
    assert await pool.fetchval("select 1") == 1
