"""Many threads at once, on one loop and on a loop each. Without a GIL they truly overlap."""

import asyncio
import contextlib
import gc
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

from memory.isolated import isolated
from memory.operations import OPERATIONS, ignore, socket_pair

import pyloop

THREADS = 4


def together(*jobs):
    """Run each function in a thread, all starting at once, and return their results."""
    barrier = threading.Barrier(len(jobs))
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(lambda job=job: (barrier.wait(), job())[1]) for job in jobs]
    assert not sysconfig.get_config_var("Py_GIL_DISABLED") or not sys._is_gil_enabled()
    return [future.result() for future in futures]


@contextlib.contextmanager
def loop_in_a_thread():
    loop = pyloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def call_in(loop, function):
    async def call():
        return function()

    return asyncio.run_coroutine_threadsafe(call(), loop).result()


def a_loop_each():
    async def main():
        for _ in range(3):
            for operation in OPERATIONS.values():
                await operation(asyncio.get_running_loop())
            gc.collect()
        return True

    assert pyloop.run(main())  # alone first, for what is made once
    assert all(together(*[lambda: pyloop.run(main())] * THREADS))


def posting_and_cancelling():
    def post():
        ran = []
        for number in range(5000):
            loop.call_soon_threadsafe(ran.append, number)
            handle = loop.call_soon_threadsafe(ignore, [], [])
            handle.get_context()
            handle.cancel()
        return ran

    def look():
        for _ in range(20):
            gc.collect(0)
            assert monitor.take().count >= 0
            for handle in loop._waiting()[:50]:
                assert len(handle._args or ()) <= 2

    with loop_in_a_thread() as loop:
        monitor = call_in(loop, lambda: pyloop.monitor_event_loop_delay(1).__enter__())
        trace = call_in(loop, pyloop.trace)
        _, *results = together(look, *[post] * THREADS)
        call_in(loop, trace.stop)
    assert results == [list(range(5000))] * THREADS


def racing_to_settle():
    def make():
        made = [pyloop.Promise.with_resolvers() for _ in range(2000)]
        return made, pyloop.Promise.all(each.promise.then(heard.append) for each in made)

    def settle():
        for number, each in enumerate(made):
            each.promise.then(ignore)
            each.resolve(number)

    async def finish():
        await everything

    heard = []
    with loop_in_a_thread() as loop:
        made, everything = call_in(loop, make)
        together(*[settle] * THREADS)
        asyncio.run_coroutine_threadsafe(finish(), loop).result()
    assert sorted(heard) == list(range(2000))


def timers_from_the_wrong_thread():
    def make():
        return [pyloop.set_interval(ignore, 1 + number % 3) for number in range(300)]

    def meddle():
        for timer in timers:
            int(timer.refresh().unref().ref())
            loop.call_later(0, ignore).cancel()
        for timer in timers:
            timer.cancel()

    with loop_in_a_thread() as loop:
        timers = call_in(loop, make)
        together(*[meddle] * THREADS)
        assert not any(isinstance(each, pyloop.Timeout) for each in loop._waiting())


def posting_while_it_closes():
    def post():
        try:
            for _ in range(2000):
                loop.call_soon_threadsafe(ignore, [])
        except RuntimeError as error:
            assert str(error) == "Event loop is closed"

    def run_and_close():
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()

    for _ in range(20):
        loop = pyloop.new_event_loop()
        together(run_and_close, post, post)
        assert loop._waiting() == []


def handling_rejections_while_it_closes():
    async def make():
        return [pyloop.Promise.with_resolvers() for _ in range(200)]

    def handle():
        for each in reversed(made):
            with contextlib.suppress(RuntimeError):
                each.promise.catch(ignore)
                handled.append(each.promise)

    for _ in range(50):
        loop, reported, handled = pyloop.new_event_loop(), [], []
        loop.set_exception_handler(lambda _, news, to=reported: to.append(news["promise"]))
        made = loop.run_until_complete(make())
        for each in made:
            each.reject("no")
        together(loop.close, handle)
        assert len(set(reported)) == len(reported)
        assert set(reported).isdisjoint(handled)


def writing_from_the_wrong_thread():
    class Counter(asyncio.Protocol):
        size = 0

        def data_received(self, data):
            self.size += len(data)

        def connection_lost(self, error):
            lost.set()

    async def connect(sock):
        return await loop.create_connection(Counter, sock=sock)

    def write():
        for _ in range(2000):
            transport.write(b"0123456789")

    lost = threading.Event()
    with loop_in_a_thread() as loop, socket_pair() as sockets:
        (transport, _), (_, counter) = (
            asyncio.run_coroutine_threadsafe(connect(each), loop).result() for each in sockets
        )
        together(lambda: call_in(loop, write), write, write)
        call_in(loop, transport.write_eof)
        lost.wait()
        call_in(loop, transport.close)
        call_in(loop, list)
    assert counter.size == 60_000


def test_a_loop_in_each_thread():
    isolated(a_loop_each)


def test_callbacks_keep_each_threads_order():
    isolated(posting_and_cancelling)


def test_a_promise_settles_once():
    isolated(racing_to_settle)


def test_timers_can_be_changed_from_any_thread():
    isolated(timers_from_the_wrong_thread)


def test_a_closing_loop_takes_a_callback_or_refuses_it():
    isolated(posting_while_it_closes)


def test_a_closing_loop_reports_a_rejection_once_at_most():
    isolated(handling_rejections_while_it_closes)


def test_no_write_is_lost():
    isolated(writing_from_the_wrong_thread)
