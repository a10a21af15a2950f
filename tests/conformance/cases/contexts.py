"""Context variables in callbacks and protocols."""

import asyncio
import contextlib
import contextvars
import gc
import os
import signal
import socket
import weakref
from concurrent.futures import ThreadPoolExecutor

from _support import (
    HOST,
    Recorder,
    Token,
    address,
    connection,
    faulty_in_asyncio,
    needs_python,
    receive,
    run,
    same,
    turns,
    until,
)
from _tls import both, linked

label = contextvars.ContextVar("label", default="unset")


def case_context_reaches_server_protocols(new_loop):
    """Protocol callbacks see the variables that were set when the server was created."""
    seen = []

    class Spy(asyncio.Protocol):
        def connection_made(self, transport):
            seen.append(label.get())

        def data_received(self, data):
            seen.append(label.get())

        def connection_lost(self, exc):
            seen.append(label.get())

    async def main(loop):
        label.set("startup")
        async with await loop.create_server(Spy, HOST, 0) as server:
            label.set("later")
            with socket.create_connection(address(server)) as client:
                client.send(b"x")
            await until(lambda: len(seen) == 3, "three callbacks")
        same(seen, ["startup"] * 3)

    run(new_loop, main)


def case_context_is_not_shared_between_connections(new_loop):
    """A variable set while serving one connection is invisible to the next."""
    seen = []

    class Spy(Recorder):
        def data_received(self, data):
            seen.append(label.get())
            label.set(data)
            self.transport.close()

    async def main(loop):
        async with await loop.create_server(Spy, HOST, 0) as server:
            for name in (b"a", b"b", b"c"):
                with socket.create_connection(address(server)) as client:
                    client.setblocking(False)
                    client.send(name)
                    await receive(client)
        same(seen, ["unset"] * 3)

    run(new_loop, main)


def case_context_is_released_after_callbacks(new_loop):
    """The loop keeps no copy of a context once its callbacks have run."""

    async def work(token):
        label.set(token)
        await asyncio.sleep(0.001)
        await asyncio.get_running_loop().run_in_executor(None, int)

    async def main(loop):
        # On free-threaded builds, a thread keeps the context that started it.
        loop.set_default_executor(ThreadPoolExecutor(1))
        await loop.run_in_executor(None, int)
        tokens = [Token() for _ in range(20)]
        alive = weakref.WeakSet(tokens)
        await asyncio.gather(*map(work, tokens))
        del tokens

        def freed():
            gc.collect()
            return len(alive) <= 1  # an idle executor thread may hold the newest

        await until(freed, "the contexts to be freed")

    run(new_loop, main)


def case_context_reaches_exception_handler(new_loop):
    """The exception handler runs in the context of the callback that failed."""
    needs_python(3, 12)

    async def main(loop):
        seen = []
        loop.set_exception_handler(lambda *_: seen.append(label.get()))
        label.set("request")
        loop.call_soon(divmod, 1, 0)
        await until(lambda: seen, "the handler")
        same(seen, ["request"])

    run(new_loop, main)


def case_context_is_not_leaked_by_resume_reading(new_loop):
    """A request's task that resumes reading does not lend its variables to later requests."""
    faulty_in_asyncio(new_loop)

    class Spy(Recorder):
        def data_received(self, data):
            self.events.append(label.get())

    async def request(transport):
        label.set("secret")
        transport.pause_reading()
        await turns()
        transport.resume_reading()

    async def main(loop):
        for pair in both():
            async with linked(loop, pair, far=Spy) as (near, far):
                resuming = loop.create_task(request(far.transport))
                await asyncio.sleep(0)
                near.transport.write(b"while paused")
                await resuming
                await until(lambda: far.events, "the first request")
                near.transport.write(b"afterwards")
                await until(lambda: len(far.events) == 2, "the second request")
                same(far.events, ["unset"] * 2)

    run(new_loop, main)


def case_context_lasts_for_the_connection(new_loop):
    """What one data_received() sets, the next one sees."""

    class Spy(Recorder):
        def data_received(self, data):
            self.events.append(label.get())
            label.set(data)

    async def main(loop):
        async with connection(loop, Spy) as (_, protocol, peer):
            for count in (1, 2):
                peer.send(b"x")
                await until(lambda count=count: len(protocol.events) == count, "the data")
            same((protocol.events, label.get()), (["unset", b"x"], "unset"))

    run(new_loop, main)


def case_context_is_copied_when_scheduling(new_loop):
    """Every kind of callback sees the variables as they were, and changes only its own copy."""

    async def main(loop):
        seen = []
        reading, writing = os.pipe()
        os.write(writing, b"x")

        def look(remove=int, fd=0):
            remove(fd)
            seen.append(label.get())
            label.set("changed")

        label.set("then")
        for _ in range(2):
            loop.call_soon(look)
        loop.call_soon_threadsafe(look)
        loop.call_later(0, look)
        loop.add_reader(reading, look, loop.remove_reader, reading)
        loop.add_writer(writing, look, loop.remove_writer, writing)
        loop.add_signal_handler(signal.SIGUSR1, look)
        label.set("now")
        signal.raise_signal(signal.SIGUSR1)
        await until(lambda: len(seen) == 7, "the callbacks")
        same((seen, label.get()), (["then"] * 7, "now"))

    run(new_loop, main)


def case_context_empty_is_not_shared(new_loop):
    """Callbacks scheduled with no variable set do not see each other's changes."""
    seen = []
    with contextlib.closing(new_loop()) as loop:
        for _ in range(3):
            for _ in range(2):
                loop.call_soon(lambda: (seen.append(label.get()), label.set("changed")))
            loop.run_until_complete(asyncio.sleep(0))
    same((seen, label.get()), (["unset"] * 6, "unset"))


def case_context_given_is_used_itself(new_loop):
    """An explicit context is entered, not copied."""

    async def main(loop):
        context = contextvars.Context()
        loop.call_soon(label.set, "soon", context=context)
        await turns()
        same(context[label], "soon")
        loop.call_later(0, label.set, "later", context=context)
        await until(lambda: context[label] == "later", "the timer")

    run(new_loop, main)
