"""Client libraries, against servers in other processes. Each imports only its own library."""

import asyncio
import ssl

from .. import tools
from ..trial import HOST, Trial, payload


async def aiohttp_client(trial: Trial, connections: int, size: int, tls: bool = False) -> None:
    import aiohttp

    async def get() -> bytes:
        async with session.get(url) as response:
            return await response.read()

    body = payload(size)
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (size, body)
    context = ssl.create_default_context(cafile=tools.AUTHORITY)
    with (
        tools.files_holding(reply) as files,
        tools.c_server(*files, *([tools.CERTIFICATE] if tls else [])) as (port, _),
    ):
        url = f"{'https' if tls else 'http'}://{HOST}:{port}/"
        connector = aiohttp.TCPConnector(limit=connections, ssl=context)
        async with aiohttp.ClientSession(connector=connector) as session:
            await trial.requests(connections, get, body)


async def asyncpg_query(trial: Trial, connections: int, size: int, port: int) -> None:
    import asyncpg

    value = payload(size)
    address = {"host": HOST, "port": port, "user": "bench", "database": "postgres", "ssl": False}
    idle = await asyncio.gather(*(asyncpg.connect(**address) for _ in range(connections)))

    async def query() -> bytes:
        connection = idle.pop()
        result = await connection.fetchval("SELECT $1::bytea", value)
        idle.append(connection)
        return result

    await trial.requests(connections, query, value)
    await asyncio.gather(*(connection.close() for connection in idle))


async def redis_get(trial: Trial, connections: int, size: int, port: int) -> None:
    from redis.asyncio import Redis

    value = payload(size)
    async with Redis(host=HOST, port=port, max_connections=connections) as client:
        await client.set("key", value)
        await trial.requests(connections, lambda: client.get("key"), value)
