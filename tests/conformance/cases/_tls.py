"""Certificates and connected TLS transports for the cases."""

import asyncio
import contextlib
import ssl
import subprocess
import tempfile

from _support import HOST, Recorder, address, collect, until


def contexts():
    """Return (server, client) contexts that share and trust a new loopback certificate."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with tempfile.TemporaryDirectory() as directory:
        command = f"""openssl req -x509 -nodes -days 2 -keyout key -out cert -subj /CN=localhost
            -newkey ec -pkeyopt ec_paramgen_curve:prime256v1
            -addext subjectAltName=IP:{HOST},DNS:localhost"""
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
        for context in (server, client):
            context.load_cert_chain(f"{directory}/cert", f"{directory}/key")
            context.load_verify_locations(f"{directory}/cert")
    return server, client


@contextlib.asynccontextmanager
async def linked(loop, pair, near=Recorder, far=Recorder, **options):
    """Yield (client protocol, server protocol), over TLS unless the contexts are None."""
    made = []
    async with await loop.create_server(collect(far, made), HOST, 0, ssl=pair[0]) as server:
        transport, client = await loop.create_connection(
            near, *address(server), ssl=pair[1], **options
        )
        await until(lambda: made and made[0].transport, "the server's side")
        try:
            yield client, made[0]
        finally:
            for protocol, end in ((client, transport), (made[0], made[0].transport)):
                if not protocol.lost:
                    end.abort()
            await asyncio.sleep(0.002)


def both():
    """Return the contexts for a plain connection, and those for an encrypted one."""
    return (None, None), contexts()
