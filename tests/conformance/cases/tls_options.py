"""TLS with the whole of ssl.SSLContext, and how encrypted connections end."""

import asyncio
import os
import socket
import ssl
import tempfile

from _support import HOST, Echo, Recorder, raises, run, same, tcp_pair, until
from _tls import contexts, linked


def exchange(new_loop, pair, inspect=lambda near, far: None, **options):
    """Connect, echo a message, and call inspect with both ends' get_extra_info."""

    async def main(loop):
        async with linked(loop, pair, far=Echo, **options) as (near, far):
            near.transport.write(b"ping")
            await until(lambda: near.data == b"ping", "the echo")
            return inspect(near.transport.get_extra_info, far.transport.get_extra_info)

    return run(new_loop, main)


def case_tls_sni_callback_switches_context(new_loop):
    """sni_callback gets the SSLObject and the name, and may choose another certificate."""
    (front, _), (chosen, client), seen = contexts(), contexts(), []

    def choose(connection, name, context):
        seen.append((type(connection), name, context))
        connection.context = chosen

    front.sni_callback = choose
    exchange(new_loop, (front, client), server_hostname="localhost")
    same(seen, [(ssl.SSLObject, "localhost", front)])


def case_tls_alert_reaches_the_caller(new_loop):
    """A wrong host name, or a server that refuses the name, fails create_connection()."""
    server, client = contexts()
    with raises(ssl.SSLCertVerificationError):
        exchange(new_loop, (server, client), server_hostname="wrong.localhost")
    server.sni_callback = lambda *_: ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
    with raises(OSError):
        exchange(new_loop, (server, client), server_hostname="localhost")


def case_tls_client_certificate_and_extra_info(new_loop):
    """Both versions of TLS give each end the peer's certificate and the session's details."""
    server, client = contexts()
    server.verify_mode = ssl.CERT_REQUIRED

    def inspect(*ends):
        for info, context in zip(ends, (client, server), strict=True):
            same(info("peercert")["subject"], ((("commonName", "localhost"),),))
            same((info("sslcontext"), info("compression", 5)), (context, None))
            same(info("cipher"), info("ssl_object").cipher())
        return ends[0]("ssl_object").version()

    for version in ("TLSv1_3", "TLSv1_2"):
        client.maximum_version = ssl.TLSVersion[version]
        same(exchange(new_loop, (server, client), inspect), version.replace("_", "."))


def case_tls_key_log(new_loop):
    """keylog_filename gets the session's secrets."""
    server, client = contexts()
    with tempfile.NamedTemporaryFile() as log:
        client.keylog_filename = log.name
        exchange(new_loop, (server, client))
        assert b"CLIENT_TRAFFIC_SECRET_0" in log.read()


def case_tls_context_subclass_and_object_class(new_loop):
    """A context's own wrap_bio() and sslobject_class are used, as truststore needs."""
    server, client = contexts()
    seen = set()

    class Spy(ssl.SSLObject):
        def do_handshake(self):
            seen.add("do_handshake")
            super().do_handshake()

    class Delegating(ssl.SSLContext):
        def wrap_bio(self, *args, **options):
            seen.add("wrap_bio")
            return client.wrap_bio(*args, **options)

    client.sslobject_class = Spy
    exchange(new_loop, (server, Delegating(ssl.PROTOCOL_TLS_CLIENT)))
    same(seen, {"wrap_bio", "do_handshake"})


def case_tls_handshake_timeout_and_cancellation(new_loop):
    """A silent server ends in a timeout or a cancellation, and the socket is closed."""
    _, client = contexts()

    async def main(loop):
        for limit, patience, kind in (
            (0.02, None, ConnectionAbortedError),
            (9, 0.02, TimeoutError),
        ):
            near, far = tcp_pair()
            options = {"ssl": client, "server_hostname": HOST, "ssl_handshake_timeout": limit}
            with far, raises(kind):
                connecting = loop.create_connection(Recorder, sock=near, **options)
                await asyncio.wait_for(connecting, patience)
            await until(lambda near=near: near.fileno() == -1, "the socket to be closed")

    run(new_loop, main)


def case_tls_peer_that_speaks_no_tls(new_loop):
    """Plain text in place of a handshake is an SSLError, and an early end is a reset."""
    _, client = contexts()

    async def main(loop):
        for reply, kind in ((b"HTTP/1.1 400\r\n\r\n", ssl.SSLError), (b"", ConnectionResetError)):
            near, far = tcp_pair()
            with far, raises(kind):
                far.send(reply)
                far.shutdown(socket.SHUT_WR)
                await loop.create_connection(Recorder, sock=near, ssl=client, server_hostname=HOST)

    run(new_loop, main)


def case_tls_corrupt_record_is_fatal(new_loop):
    """Bytes that are not a valid record end the connection with an SSLError."""

    async def main(loop):
        async with linked(loop, contexts()) as (near, far):
            os.write(
                near.transport.get_extra_info("socket").fileno(), b"\x17\3\3\0\x20" + bytes(32)
            )
            await far.closed()
            assert isinstance(far.lost[0], ssl.SSLError), far.lost

    run(new_loop, main)


def case_tls_endings(new_loop):
    """After close() or abort(), the peer gets the data, then EOF, then a clean loss."""
    pair = contexts()

    async def main(loop):
        for ending in ("close", "abort"):
            async with linked(loop, pair, far=Echo) as (near, far):
                near.transport.write(b"last")
                await until(lambda: near.data, "the echo")
                assert not near.transport.can_write_eof()
                with raises(NotImplementedError):
                    near.transport.write_eof()
                getattr(near.transport, ending)()
                same((near.transport.is_closing(), near.lost), (True, []))
                await far.closed()
                await near.closed()
                same((far.events, far.lost, near.lost), (["eof"], [None], [None]))

    run(new_loop, main)


def case_tls_data_before_close_reaches_a_paused_reader(new_loop):
    """Data and close_notify that arrive while reading is paused are delivered on resuming."""

    async def main(loop):
        async with linked(loop, contexts()) as (near, far):
            far.transport.pause_reading()
            near.transport.write(bytes(40_000))
            near.transport.close()
            await asyncio.sleep(0.02)
            same((far.data, far.lost), (b"", []))
            far.transport.resume_reading()
            await far.closed()
            same((len(far.data), far.lost), (40_000, [None]))

    run(new_loop, main)


def case_tls_sendfile_falls_back_to_copying(new_loop):
    """sendfile() encrypts, and refuses when told not to fall back."""
    content = os.urandom(2 << 20)

    async def main(loop):
        async with linked(loop, contexts()) as (near, far):
            with tempfile.TemporaryFile() as file:
                file.write(content)
                with raises(RuntimeError):
                    await loop.sendfile(near.transport, file, fallback=False)
                same(await loop.sendfile(near.transport, file, 10), len(content) - 10)
            assert near.transport.get_protocol() is near
            await near.close()
            await far.closed()
            assert far.data == content[10:], "wrong bytes"

    run(new_loop, main)


def case_tls_start_tls_keeps_the_protocol(new_loop):
    """loop.start_tls() sends earlier writes in the clear and calls no second connection_made()."""
    server, client = contexts()

    async def main(loop):
        async with linked(loop, (None, None)) as (near, far):
            plain = near.transport
            plain.write(b"clear ")
            await until(lambda: far.data, "the clear text")
            secure, _ = await asyncio.gather(
                loop.start_tls(plain, near, client, server_hostname=HOST),
                loop.start_tls(far.transport, far, server, server_side=True),
            )
            assert near.transport is plain and secure is not plain
            secure.write(b"secret")
            secure.close()
            await near.closed()
            await far.closed()
            same((far.data, far.lost, plain.is_closing()), (b"clear secret", [None], True))

    run(new_loop, main)


def case_tls_over_unix_and_accepted_sockets(new_loop):
    """create_unix_connection() and connect_accepted_socket() take ssl too."""
    server, client = contexts()

    async def main(loop):
        one, two = socket.socketpair()
        (transport, near), _ = await asyncio.gather(
            loop.create_unix_connection(Recorder, sock=one, ssl=client, server_hostname=HOST),
            loop.connect_accepted_socket(Echo, two, ssl=server),
        )
        transport.write(b"ping")
        await until(lambda: near.data == b"ping", "the echo")
        await near.close()

    run(new_loop, main)


def case_tls_records_split_anywhere(new_loop):
    """Records are reassembled however the bytes arrive, across key and ticket messages."""
    content = os.urandom(50_000)

    async def main(loop):
        pair = contexts()
        for size in (7, 16_400):
            near, far = tcp_pair()
            (sender, client), (_, server) = await asyncio.gather(
                loop.create_connection(Recorder, sock=near, ssl=pair[1], server_hostname=HOST),
                loop.connect_accepted_socket(Recorder, far, ssl=pair[0]),
            )
            server.transport._ssl_protocol._transport.max_size = size
            sender.writelines([content, b"end"])
            await client.close()
            await server.closed()
            assert server.data == content + b"end", "wrong bytes"

    run(new_loop, main)


def case_tls_post_handshake_authentication(new_loop):
    """A server can ask for the client's certificate in the middle of a connection."""
    server, client = contexts()
    server.post_handshake_auth = client.post_handshake_auth = True
    server.verify_mode = ssl.CERT_REQUIRED

    async def main(loop):
        async with linked(loop, (server, client), near=Echo) as (_, far):
            connection = far.transport.get_extra_info("ssl_object")
            same(connection.getpeercert(), None)
            connection.verify_client_post_handshake()
            far.transport.write(b"who?")
            await until(lambda: far.data == b"who?" and connection.getpeercert(), "a certificate")

    run(new_loop, main)
