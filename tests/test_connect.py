"""create_connection() takes a short way to a plain IPv4 address, and behaves as asyncio's."""

import asyncio
import inspect
import socket

import pytest

import pyloop


async def connect(*address, **options):
    return await asyncio.get_running_loop().create_connection(asyncio.Protocol, *address, **options)


async def outcome_of(host, port, **options):
    """What a connection to a listener gives, and how many turns that takes."""
    loop, turns = asyncio.get_running_loop(), 0
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        ports = {"open": listener.getsockname()[1], "shut": deaf.getsockname()[1]}
        task = loop.create_task(connect(host, ports.get(port, port), **options))
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        if error := task.exception():
            return type(error), str(error).replace(str(ports["shut"]), "PORT"), turns
        transport, _ = task.result()
        sock = transport.get_extra_info("socket")
        facts = sock.family, sock.type, sock.proto, sock.gettimeout(), sock.get_inheritable()
        transport.close()
        await asyncio.sleep(0)
        return facts, turns


@pytest.mark.parametrize(
    ("host", "port", "options"),
    [
        ("127.0.0.1", "open", {}),
        ("127.0.0.1", "shut", {}),
        ("127.0.0.1", "open", {"ssl": None}),
        ("127.0.0.1", "open", {"server_hostname": "x"}),
        ("127.0.0.1", "open", {"unknown": 1}),
        (b"127.0.0.1", "open", {}),
        ("127.0.0.1", 70_000, {}),
        ("127.0.0.1", -1, {}),
        ("127.0.0.1\0", "open", {}),
        (None, None, {}),
    ],
)
def test_the_same_outcome_in_as_many_turns(host, port, options):
    expected = asyncio.run(outcome_of(host, port, **options))
    assert pyloop.run(outcome_of(host, port, **options)) == expected


def test_the_address_may_be_given_by_keyword():
    async def main():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            host, port = listener.getsockname()
            transport, _ = await connect(port=port, host=host)
            transport.close()
            await asyncio.sleep(0)
            assert transport.get_extra_info("peername") == (host, port)

    pyloop.run(main())


@pytest.mark.parametrize("name", ["create_connection", "_ensure_resolved", "_connect_sock"])
def test_a_patched_step_is_called(name, monkeypatch):
    async def refuse(*args, **options):
        raise RuntimeError(name)

    monkeypatch.setattr(asyncio.BaseEventLoop, name, refuse)
    assert pyloop.run(outcome_of("127.0.0.1", "open"))[:2] == (RuntimeError, name)


@pytest.mark.parametrize(
    ("args", "options"),
    [
        ((int, "127.0.0.1", 1), {}),
        ((int, "127.0.0.1"), {"port": 1}),
        ((int,), {"host": "127.0.0.1", "port": 1}),
        ((), {"protocol_factory": int, "sock": None}),
    ],
)
def test_a_patch_gets_the_arguments_as_they_were_given(args, options, monkeypatch):
    async def echo(self, *args, **options):
        return args, options

    async def main():
        return await asyncio.get_running_loop().create_connection(*args, **options)

    monkeypatch.setattr(asyncio.BaseEventLoop, "create_connection", echo)
    assert pyloop.run(main()) == (args, options)


def test_the_signature_is_asyncios():
    ours, theirs = pyloop.Loop.create_connection, asyncio.BaseEventLoop.create_connection
    assert inspect.signature(ours) == inspect.signature(theirs)
    assert inspect.iscoroutinefunction(ours)
