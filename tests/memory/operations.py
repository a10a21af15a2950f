"""One short use of each native path. Each checks its own result and leaves nothing behind."""

import asyncio
import contextlib
import contextvars
import os
import socket
import sys
import tempfile

from support import tls_contexts

import pyloop
from pyloop import Promise

OPERATIONS = {}
VARIABLE = contextvars.ContextVar("variable")
LARGE = bytes(range(256)) * 1200


def operation(function):
    OPERATIONS[function.__name__] = function
    return function


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def ignore(*args):
    pass


def fail(*args):
    raise LookupError


async def called(schedule, *args):
    """Return the arguments that a callback, given to `schedule`, was called with."""
    future = asyncio.get_running_loop().create_future()
    schedule(lambda *given: future.done() or future.set_result(given), *args)
    return await future


@contextlib.contextmanager
def socket_pair():
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        far.setblocking(False)
        yield near, far


@operation
async def callbacks(loop):
    VARIABLE.set(object())
    for schedule in (loop.call_soon, loop.call_soon_threadsafe, pyloop.next_tick):
        for args in ((), ([], []), ([],) * 6):
            assert await called(schedule, *args) == args
    handle = loop.call_soon(ignore, [], context=contextvars.copy_context())
    assert handle._args == ([],)
    handle.cancel()


@operation
async def errors(loop):
    outer = loop.get_exception_handler()
    try:
        seen = loop.create_future()
        loop.set_exception_handler(lambda _, context: seen.set_result(context["exception"]))
        loop.call_soon(fail, [])
        with contextlib.suppress(LookupError):
            raise await seen
        seen = loop.create_future()
        Promise.reject(LookupError())
        with contextlib.suppress(LookupError):
            raise await seen
    finally:
        loop.set_exception_handler(outer)


@operation
async def timers(loop):
    for timer in [loop.call_later(1000 - number % 7, ignore, []) for number in range(20)]:
        timer.cancel()
    await asyncio.sleep(1e-9)


@operation
async def node_timers(loop):
    timeout = pyloop.set_timeout(ignore, 100_000, [])
    pyloop.clear_timeout(int(timeout.refresh().unref()))
    pyloop.clear_immediate(pyloop.set_immediate(ignore, []))
    assert await called(pyloop.set_immediate, []) == ([],)
    assert await called(pyloop.set_timeout, 1, []) == ([],)


@operation
async def tasks(loop):
    task = loop.create_task(asyncio.sleep(0, 7), name="seven", context=contextvars.Context())
    assert await task == 7


@operation
async def promises(loop):
    class Thenable:
        def then(self, resolve, reject):
            resolve(3)

    VARIABLE.set(object())
    promise, resolve, _ = Promise.with_resolvers()
    chain = promise.then(lambda value: Thenable()).finally_(list).then(fail).catch(type)
    resolve(Promise(lambda resolve, reject: resolve([])))
    assert issubclass(await chain, Exception)
    assert await Promise.resolve(asyncio.sleep(0, 4)) == 4


@operation
async def combinators(loop):
    assert await Promise.all([1, Promise.resolve(2)]) == [1, 2]
    assert await Promise.race([[], 2]) == []
    assert len(await Promise.all_settled([1, Promise.reject([])])) == 2
    with contextlib.suppress(pyloop.AggregateError):
        await Promise.any([Promise.reject([])])
    with contextlib.suppress(pyloop.RejectionError):
        await Promise.reject([])


@operation
async def async_functions(loop):
    @pyloop.async_function
    async def add():
        await asyncio.sleep(0)
        return await Promise.resolve(1) + await loop.create_task(asyncio.sleep(0, 2))

    assert await add() == 3


@operation
async def readers(loop):
    with socket_pair() as (near, _):
        try:
            await called(lambda callback: loop.add_writer(near, callback, []))
        finally:
            loop.remove_writer(near)


@operation
async def sockets(loop):
    with socket_pair() as (near, far):
        loop.call_soon(far.send, b"ab")
        assert await loop.sock_recv(near, 1) == b"a"
        assert await loop.sock_recv_into(near, bytearray(4)) == 1
        await loop.sock_sendall(near, b"c")


def abort(writer):
    if not writer.is_closing():
        writer.transport.abort()


async def exchange(loop, data, server_context=None, client_context=None):
    accepted = loop.create_future()
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = await asyncio.start_server(
            lambda *ends: accepted.set_result(ends), sock=listener, ssl=server_context
        )
        stack.callback(server.close)
        reader, writer = await asyncio.open_connection(*listener.getsockname(), ssl=client_context)
        stack.callback(abort, writer)
        far_reader, far_writer = await accepted
        stack.callback(abort, far_writer)
        writer.write(b"line\n")
        writer.writelines([data, bytearray(b"!")])
        assert await far_reader.readline() == b"line\n"
        assert await far_reader.readexactly(len(data) + 1) == data + b"!"
        assert far_writer.get_extra_info("peername") == writer.get_extra_info("sockname")
        assert far_writer.get_extra_info("socket").family == socket.AF_INET
        far_writer.close()
        assert await reader.read(1) == b""
        writer.close()
        await writer.wait_closed()
        await far_writer.wait_closed()


@operation
async def streams(loop):
    await exchange(loop, LARGE)


@operation
async def tls(loop):
    await exchange(loop, LARGE[:40_000], *tls_contexts())


@operation
async def datagrams(loop):
    class Receiver(asyncio.DatagramProtocol):
        def datagram_received(self, data, sender):
            received.set_result(data)

    received = loop.create_future()
    transport, _ = await loop.create_datagram_endpoint(Receiver, local_addr=("127.0.0.1", 0))
    with contextlib.closing(transport):
        transport.sendto(b"datagram", transport.get_extra_info("sockname"))
        assert await received == b"datagram"
    await asyncio.sleep(0)


@operation
async def pool(loop):
    with tempfile.NamedTemporaryFile() as file:
        await pyloop.fs.write_file(file.name, b"text")
        assert await pyloop.fs.read_file(file.name) == b"text"
        assert (await pyloop.fs.stat(file.name)).st_size == 4
    assert await pyloop.queue_work(len, [1]) == 1
    with contextlib.suppress(FileNotFoundError):
        await pyloop.fs.read_file(file.name)


@operation
async def executor(loop):
    assert await loop.run_in_executor(None, len, [1]) == 1
    with contextlib.suppress(LookupError):
        await loop.run_in_executor(None, fail)


@operation
async def subprocesses(loop):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe)
    assert await process.communicate(b"text") == (b"text", None)


@operation
async def traces(loop):
    with pyloop.trace() as trace:
        loop.call_soon(pyloop.mark, "A")
        loop.call_later(1000, ignore).cancel()
        await asyncio.sleep(0)
    assert trace.marks == ["A"]


@operation
async def delay_monitors(loop):
    with pyloop.monitor_event_loop_delay(1) as monitor:
        await asyncio.sleep(0)
    assert monitor.take().count >= 0 == monitor.count


@operation
async def watches(loop):
    with pyloop.watch(sys.maxsize >> 40) as watch:
        await asyncio.sleep(0)
    assert watch.count == 0
