"""Ways to reach freed or mistyped memory, each of which must be harmless."""

import asyncio
import contextlib
import os
import socket
import sys
import threading
import types

import pytest
from memory.isolated import isolated
from memory.operations import fail, ignore, socket_pair

import pyloop

SLOTS = [
    each
    for kind in (asyncio.Handle, asyncio.TimerHandle)
    for each in vars(kind).values()
    if isinstance(each, types.MemberDescriptorType)
]


async def overwrite_slot(slot, values):
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(ignore)
    with socket_pair() as (near, far), socket_pair() as (waiting, sender):
        server = await loop.create_server(asyncio.Protocol, "127.0.0.1", 0)
        client = socket.create_connection(server.sockets[0].getsockname())
        datagrams, _ = await loop.create_datagram_endpoint(
            asyncio.DatagramProtocol, local_addr=("127.0.0.1", 0)
        )
        transport, _ = await loop.create_connection(asyncio.Protocol, sock=near)
        task = loop.create_task(loop.sock_recv(waiting, 1))
        await asyncio.sleep(0)
        datagrams.sendto(b"x", datagrams.get_extra_info("sockname"))
        far.send(b"x")
        sender.send(b"x")
        transport.write(bytes(1 << 20))
        pyloop.Promise.resolve(1).then(ignore)
        pyloop.queue_work(ignore)
        loop.call_soon(ignore, *range(6))
        loop.call_later(0, ignore, 1, 2)
        watchers = [each for fd in range(128) for each in loop._watch_of(fd)[:2] if each]
        for handle in [*loop._waiting(), *watchers]:
            callback = handle._callback
            with contextlib.suppress(TypeError, AttributeError):  # not its slot, or empty
                slot.__set__(handle, *values) if values else slot.__delete__(handle)
            assert handle._callback == callback or isinstance(handle, asyncio.TimerHandle)
        for _ in range(3):
            await asyncio.sleep(0)
        for each in (client, server, datagrams):
            each.close()
        task.cancel()
        transport.abort()
        await asyncio.sleep(0)


def overwrite_slots():
    for slot in SLOTS:
        for values in ([], [5], [(1, 2, 3)]):
            pyloop.run(overwrite_slot(slot, values))


def test_asyncios_descriptors_cannot_corrupt_a_handle():
    isolated(overwrite_slots)


def drop_chain(kind):
    link = {
        "Handle": lambda last: asyncio.get_running_loop().call_soon(ignore, last),
        "TimerHandle": lambda last: asyncio.get_running_loop().call_later(0, ignore, last),
        "Timeout": lambda last: pyloop.set_timeout(ignore, 1, last),
        "Immediate": lambda last: pyloop.set_immediate(ignore, last),
        "Promise": lambda last: pyloop.Promise.resolve([last]),
    }[kind]

    def build():
        last = None
        for _ in range(50_000):
            last = link(last)
        return [last]

    chain = pyloop.run_script(build)
    threading.stack_size(1 << 21)
    thread = threading.Thread(target=chain.clear)
    thread.start()
    thread.join()


def drop_chains():
    for kind in ("Handle", "TimerHandle", "Timeout", "Immediate", "Promise"):
        drop_chain(kind)


def test_dropping_a_long_chain_does_not_overflow_the_stack():
    isolated(drop_chains)


def await_a_future_that_refuses(calls_back):
    class Refusing(asyncio.Future):
        def add_done_callback(self, callback):
            calls.append(lambda: callback(self))
            if calls_back:
                calls[0]()
            fail()

    @pyloop.async_function
    async def waiter():
        with contextlib.suppress(LookupError, RuntimeError):
            await Refusing()
        return await later.promise

    async def main():
        nonlocal later
        later = pyloop.Promise.with_resolvers()
        result = waiter()
        calls[0]()
        await asyncio.sleep(0)
        later.resolve("value")
        return await result

    calls, later = [], None
    sys.unraisablehook = ignore
    assert pyloop.run(main()) == "value"


@pytest.mark.parametrize("calls_back", [False, True])
def test_an_async_function_is_resumed_once_for_each_await(calls_back):
    isolated(await_a_future_that_refuses, calls_back)


def test_a_closed_sockets_events_do_not_reach_the_next_with_its_number():
    async def main(stack):
        loop = asyncio.get_running_loop()
        full = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        stack.enter_context(socket.create_connection(full.getsockname()))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        old = socket.socket()
        old.setblocking(False)
        await loop.sock_connect(old, listener.getsockname())
        peer = stack.enter_context(listener.accept()[0])
        loop.call_soon(peer.send, b"x")
        await loop.sock_recv(old, 1)
        stack.enter_context(old.dup())  # keeps its registration alive
        fresh, number = socket.socket(), old.detach()
        with fresh:
            new = stack.enter_context(socket.socket(fileno=os.dup2(fresh.fileno(), number)))
        new.setblocking(False)
        loop.call_soon(peer.send, b"x")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05):
                await loop.sock_connect(new, full.getsockname())

    with contextlib.ExitStack() as stack:
        pyloop.run(main(stack))
