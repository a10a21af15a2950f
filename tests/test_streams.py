"""Streams on pyloop behave as on the standard loop, step for step."""

import asyncio
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyloop

data = st.lists(st.sampled_from([b"a", b"\n", b"ab", b"\r\n", b"xyz" * 5]), max_size=8).map(
    b"".join
)
sizes = st.one_of(st.integers(-1, 40), st.sampled_from([10**30, 2.0, True, None]))
separators = st.sampled_from([b"\n", b"ab", b"", bytearray(b"\n"), (b"a", b"\r\n"), "\n"])
steps = st.one_of(
    st.tuples(st.just("send"), data),
    st.tuples(st.just("send"), data),
    st.tuples(st.sampled_from(["read", "readexactly"]), sizes),
    st.tuples(st.just("readuntil"), separators),
    st.tuples(st.sampled_from(["readline", "__anext__"])),
    st.tuples(st.sampled_from(["turn", "turn", "turn", "cancel", "eof", "fail"])),
)


async def play(script, limit):
    near, far = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=near, limit=limit)
    log, tasks, is_open = [], [], True

    async def call(name, *args):
        try:
            log.append((name, await getattr(reader, name)(*args)))
        except Exception as error:
            log.append((name, type(error), str(error), vars(error)))

    for name, *args in [*script, ("eof",), *[("turn",)] * 5]:
        if name == "send":
            is_open and far.send(*args)
        elif name == "eof":
            is_open = far.shutdown(socket.SHUT_WR) if is_open else False
        elif name == "turn":
            await asyncio.sleep(0)
        elif name == "cancel":
            tasks and tasks[-1].cancel()
        elif name == "fail":
            # asyncio misses an error that finds a reader about to wake, and waits for ever.
            for _ in range(20):
                await asyncio.sleep(0)
            reader.set_exception(ConnectionResetError("reset"))
        else:
            tasks.append(asyncio.create_task(call(name, *args)))
        log.append((bytes(reader._buffer), reader.at_eof(), writer.transport.is_reading()))
    for task in tasks:
        task.cancel()
    writer.close()
    await asyncio.wait([*tasks, asyncio.create_task(writer.wait_closed())])
    far.close()
    return log


@settings(max_examples=600)
@given(st.lists(steps, min_size=8, max_size=40), st.sampled_from([1, 4, 16, 65536]))
def test_same_results_at_the_same_steps(script, limit):
    assert pyloop.run(play(script, limit)) == asyncio.run(play(script, limit))


def test_only_an_exact_reader_is_switched():
    class Shouting(asyncio.StreamReader):
        def feed_data(self, data):
            super().feed_data(data.upper())

    async def receive(reader):
        near, far = socket.socketpair()
        with far:
            transport, _ = await asyncio.get_running_loop().create_connection(
                lambda: asyncio.StreamReaderProtocol(reader), sock=near
            )
            far.send(b"hi")
            result = await reader.read(2), type(reader).__module__
        transport.close()
        return result

    async def main():
        return await receive(Shouting()), await receive(asyncio.StreamReader())

    assert pyloop.run(main()) == ((b"HI", __name__), (b"hi", "pyloop._asyncio.streams"))


@pytest.mark.parametrize("run", [asyncio.run, pyloop.run], ids=["asyncio", "pyloop"])
@pytest.mark.parametrize("attribute", ["data_received", "_stream_reader_wr"])
def test_data_follows_a_protocol_that_is_pointed_at_another_reader(run, attribute):
    async def main():
        near, far = socket.socketpair()
        first, writer = await asyncio.open_connection(sock=near)
        second = asyncio.StreamReader()
        other = asyncio.StreamReaderProtocol(second)
        setattr(writer.transport.get_protocol(), attribute, getattr(other, attribute))
        with far:
            far.send(b"hi")
            while not (first._buffer or second._buffer):
                await asyncio.sleep(0)
        writer.close()
        return first._buffer, second._buffer

    assert run(main()) == (b"", b"hi")
