"""Promises and async functions together with asyncio."""

import asyncio
import contextvars
import functools
import gc
import inspect
import sys
import traceback

import pytest

import pyloop
from pyloop import Promise, RejectionError, async_function

variable = contextvars.ContextVar("variable", default="unset")


def on_pyloop(test):
    """Run an async test, and fail it if anything reached the exception handler."""

    async def main(args):
        reports = []
        asyncio.get_running_loop().set_exception_handler(lambda _, report: reports.append(report))
        await test(**args)
        return reports

    @functools.wraps(test)
    def run(**args):
        assert pyloop.run(main(args)) == []

    return run


def later(value):
    return Promise(lambda resolve, reject: pyloop.set_timeout(resolve, 1, value))


@async_function
async def awaiting(awaitable):
    return await awaitable


@pytest.mark.parametrize("value", [None, (1, 2), (), StopIteration(1), ValueError()])
@on_pyloop
async def test_await_gives_any_value_as_it_is(value):
    class Wrapper:
        def __await__(self):
            return (yield from later(value).__await__())

    assert await later(value) is value
    assert await Promise.resolve(value) is value
    assert await awaiting(Wrapper()) is value
    iterator = Promise.resolve(value).__await__()
    next(iterator)
    with pytest.raises(StopIteration) as stop:
        next(iterator)
    assert stop.value.value is value


@pytest.mark.parametrize("make", [Promise.resolve, lambda value: Promise.resolve(value).then()])
@on_pyloop
async def test_a_task_resumes_through_call_soon(make):
    order = []
    asyncio.get_running_loop().call_soon(order.append, "soon")
    promise = make("task")
    promise.then().then().then(lambda _: order.append("microtask"))
    order.append(await promise)
    assert order == ["microtask", "soon", "task"]


@on_pyloop
async def test_await_raises_the_reason():
    with pytest.raises(KeyError):
        await later(KeyError()).then(Promise.reject)
    with pytest.raises(RejectionError) as wrapped:
        await Promise.reject(404)
    assert wrapped.value.reason == 404
    with pytest.raises(RuntimeError, match="StopIteration") as stop:
        await Promise.resolve(iter(())).then(next)
    assert isinstance(stop.value.__cause__, StopIteration)


@on_pyloop
async def test_a_traceback_does_not_grow_with_each_await():
    promise, depths = Promise.resolve(0).then(lambda n: 1 / n), []
    for _ in range(3):
        try:
            await promise
        except ZeroDivisionError as error:
            depths.append(len(traceback.extract_tb(error.__traceback__)))
    assert depths == [2, 2, 2]


@on_pyloop
async def test_cancelling_a_task_leaves_the_promise_and_other_waiters_alone():
    promise, resolve, _ = Promise.with_resolvers()
    tasks = [asyncio.ensure_future(promise) for _ in range(6)]
    await asyncio.sleep(0)
    for at in 0, 2, 5:
        tasks[at].cancel()
    await asyncio.wait([tasks[0], tasks[2], tasks[5]])
    resolve("value")
    tasks[3].cancel()
    await asyncio.wait(tasks)
    assert [task.cancelled() or task.result() for task in tasks] == [
        *(True, "value", True, True, "value", True)
    ]


@on_pyloop
async def test_waits_that_time_out_do_not_pile_up():
    promise = Promise(lambda *_: None)
    for _ in range(3):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(promise, 0.001)
    gc.collect()
    assert not any(isinstance(each, Promise) for each in gc.get_referents(promise))


@on_pyloop
async def test_gather_and_wait_for_handle_a_promise_that_is_already_rejected():
    error = KeyError()
    promises = later(1), Promise.reject(error), asyncio.wait_for(Promise.reject(error), 60)
    assert await asyncio.gather(*promises, return_exceptions=True) == [1, error, error]


@pytest.mark.parametrize("turns", [0, 1, 100])
def test_an_unhandled_rejection_is_reported_once_and_the_loop_goes_on(turns):
    reports = []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, report: reports.append(report))
        promise = Promise.reject(KeyError())
        for _ in range(turns):
            await asyncio.sleep(0)
        assert turns < 100 or reports
        return promise

    promise = pyloop.run(main())
    [report] = reports
    assert (report["message"], report["promise"]) == ("Unhandled promise rejection", promise)
    assert isinstance(report["exception"], KeyError)


def test_closing_the_loop_reports_a_rejection_that_was_put_off(caplog):
    async def main():
        Promise.reject(KeyError("lost"))

    loop = pyloop.new_event_loop()
    loop.run_until_complete(main())
    loop.close()
    assert caplog.text.count("Unhandled promise rejection") == 1


@on_pyloop
async def test_futures_and_coroutines_are_adopted():
    async def fail():
        raise KeyError

    future = asyncio.get_running_loop().create_future()
    pyloop.set_immediate(future.set_result, 1)
    items = [future, asyncio.sleep(0, 2), asyncio.sleep(0, later(3))]
    assert await Promise.all(items) == [1, 2, 3]
    assert await later(4).then(lambda n: asyncio.sleep(0, n)) == 4
    assert await Promise.resolve(fail()).catch(type) is KeyError
    task = asyncio.create_task(asyncio.sleep(60))
    pyloop.set_immediate(task.cancel)
    assert await Promise.resolve(task).catch(type) is asyncio.CancelledError


@on_pyloop
async def test_another_loops_future_is_refused():
    other = asyncio.new_event_loop()
    other.close()
    with pytest.raises(ValueError, match="different loop"):
        await Promise.resolve(other.create_future())
    with pytest.raises(RuntimeError, match="different loop"):
        await awaiting(other.create_future())


@on_pyloop
async def test_an_async_function_starts_at_once_and_resumes_as_a_microtask():
    order = []

    @async_function
    async def function():
        order.append("start")
        await Promise.resolve()
        order.append("resumed")

    asyncio.get_running_loop().call_soon(order.append, "soon")
    pyloop.next_tick(order.append, "tick")
    promise = function()
    order.append("caller")
    await promise
    assert order == ["start", "caller", "tick", "resumed", "soon"]


def test_an_async_function_awaits_what_asyncio_offers():
    async def numbers():
        yield await later(1)
        yield await asyncio.sleep(0.001, 2)

    @async_function
    async def main(results):
        fired = []
        pyloop.set_timeout(fired.append, 1, True)
        while not fired:
            await asyncio.sleep(0)
        results += [number async for number in numbers()]
        results += await asyncio.gather(later(3), asyncio.to_thread(int, "4"))
        task = asyncio.create_task(asyncio.sleep(60))
        task.cancel()
        try:
            await task
        except asyncio.CancelledError:
            results.append(5)

    results = []
    pyloop.run_script(main, results)
    assert results == [1, 2, 3, 4, 5]


@on_pyloop
async def test_an_async_function_has_no_task_even_in_its_first_step():
    @async_function
    async def function():
        assert asyncio.current_task() is None
        for scope in asyncio.timeout(1), asyncio.TaskGroup():
            with pytest.raises(RuntimeError):
                await scope.__aenter__()
        await later(0)
        assert asyncio.current_task() is None

    task, promise = asyncio.current_task(), function()
    assert asyncio.current_task() is task
    await promise


@pytest.mark.skipif(sys.version_info < (3, 12), reason="no eager tasks")
@on_pyloop
async def test_a_task_started_eagerly_by_an_async_function_is_still_a_task():
    async def child():
        return await later(1) + await awaiting(later(2))

    @async_function
    async def parent():
        return await asyncio.Task(child(), loop=asyncio.get_running_loop(), eager_start=True)

    assert await parent() == 3


@on_pyloop
async def test_an_async_function_keeps_one_context_of_its_own():
    @async_function
    async def function():
        inherited, token = variable.get(), variable.set("function")
        await later(0)
        await asyncio.sleep(0)
        await asyncio.sleep(0.001)
        kept = variable.get()
        variable.reset(token)
        return inherited, kept

    variable.set("caller")
    promise = function()
    assert variable.get() == "caller"
    assert await promise == ("caller", "function")


@on_pyloop
async def test_methods_can_be_async_functions():
    class Shop:
        @async_function
        async def price(self, count, *, each=2):
            """Adds up."""
            return self, count * each

        @classmethod
        @async_function
        async def kind(cls):
            return cls

    shop = Shop()
    assert await shop.price(3, each=5) == (shop, 15)
    assert await shop.kind() is Shop
    assert (shop.price.__name__, shop.price.__doc__) == ("price", "Adds up.")
    assert not inspect.iscoroutinefunction(Shop.price)


@on_pyloop
async def test_a_foreign_awaitable_raises_inside_the_async_function():
    class Foreign:
        def __await__(self):
            yield "trio"

    @async_function
    async def function():
        try:
            await Foreign()
        except RuntimeError as error:
            return (str(error),)

    assert "got 'trio'" in (await function())[0]


def test_misuse_of_async_function():
    with pytest.raises(RuntimeError, match=r"awaiting\(\) needs a running pyloop"):
        awaiting(None)
    with pytest.raises(TypeError, match="callable"):
        async_function(5)
    with pytest.raises(TypeError, match="needs an `async def`"):
        pyloop.run_script(async_function(int))
    with pytest.raises(TypeError, match="NoneType"):
        pyloop.run_script(awaiting, None)
