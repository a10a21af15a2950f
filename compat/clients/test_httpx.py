"""httpx against nginx over TLS, with HTTP/1.1 and HTTP/2."""

import asyncio
import random

import httpx
import pytest

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
async def client(request, nginx, client_context):
    http2 = request.param == "HTTP/2"
    async with httpx.AsyncClient(
        base_url=nginx, verify=client_context, http2=http2, timeout=50
    ) as client:
        assert (await client.get("/missing")).http_version == request.param
        yield client


async def test_concurrent_requests(client):
    async def round_trip(number):
        (await client.put(f"/{number}", content=str(number))).raise_for_status()
        return int((await client.get(f"/{number}")).text)

    assert await asyncio.gather(*map(round_trip, range(40))) == list(range(40))


async def test_streamed_upload_and_download(client):
    chunks = [random.Random(seed).randbytes(100_000) for seed in range(60)]

    async def upload():
        for chunk in chunks:
            yield chunk

    (await client.put("/large", content=upload())).raise_for_status()
    async with client.stream("GET", "/large") as response:
        assert b"".join([chunk async for chunk in response.aiter_bytes()]) == b"".join(chunks)


async def test_read_timeout(client):
    await client.get("/slow/file")  # nginx makes a second request wait for a minute
    with pytest.raises(httpx.ReadTimeout):
        await client.get("/slow/file", timeout=httpx.Timeout(50, read=0.2))


async def test_unknown_authority_is_refused(nginx):
    async with httpx.AsyncClient() as client:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await client.get(nginx)
