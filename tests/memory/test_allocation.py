"""A failed allocation raises MemoryError, and the loop works afterwards."""

import asyncio
import contextlib
import ctypes
import gc
import itertools
import logging
import re
import sys
import types
import warnings

import pytest
from memory.isolated import isolated
from memory.operations import OPERATIONS, ignore
from support import python

import pyloop
from pyloop import Promise

_testcapi = pytest.importorskip("_testcapi")

PATIENCE = 0.05  # a failure can take the place of the callback that would have ended the wait
IN_A_ROW = 50  # attempts with no failure, which show that the operation's end has been passed
# CPython drops the exception that is leaving a Python function if it cannot allocate the frame,
# and its ssl module raises one exception on top of another.
LOST_BY_PYTHON = re.compile(
    "<(function|bound method) .* returned NULL|error return without|<class 'ssl.SSLError'>"
)
# It also forgets references when an allocation fails, on asyncio's own loop as well.
LEAKS_ALLOWED = {"LSAN_OPTIONS": "detect_leaks=0"}


def protect_code_objects():
    """If CPython 3.12 or 3.13 cannot allocate a function, it releases the function's code twice."""
    codes = [each.__code__ for each in gc.get_objects() if type(each) is types.FunctionType]
    nested = []
    for code in itertools.chain(codes, nested):
        nested += [each for each in code.co_consts if type(each) is types.CodeType]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(nested * 100))


def attempt(loop, operation, number):
    """Return the errors that came of failing one allocation."""
    errors = []

    async def main():
        _testcapi.set_nomemory(number, number + 1)
        try:
            await operation(loop)
        finally:
            _testcapi.remove_mem_hooks()

    loop.set_exception_handler(lambda _, context: errors.append(context.get("exception")))
    sys.unraisablehook = lambda details: errors.append(details.exc_value)
    task = loop.create_task(main())
    task.add_done_callback(lambda _: loop.stop())
    timer = loop.call_later(PATIENCE, loop.stop)
    try:
        loop.run_forever()
    except Exception as error:
        errors.append(error)
    _testcapi.remove_mem_hooks()
    timer.cancel()
    if task.done() and task.exception():
        errors.append(task.exception())
    for each in asyncio.all_tasks(loop):
        each.cancel()
    for _ in range(3):
        loop.stop()
        loop.run_forever()
    return errors


def fail_each_allocation(name):
    warnings.showwarning = ignore
    logging.disable()
    operation = OPERATIONS[name]
    memory_errors = quiet = number = 0
    with contextlib.closing(pyloop.new_event_loop()) as loop:
        loop.run_until_complete(operation(loop))  # imports and threads are Python's business
        protect_code_objects()
        gc.freeze()
        while quiet < IN_A_ROW:
            errors = attempt(loop, operation, number)
            for error in errors:
                if isinstance(error, SystemError) and not LOST_BY_PYTHON.match(str(error)):
                    raise error
            memory_errors += any(isinstance(error, MemoryError) for error in errors)
            quiet = 0 if errors else quiet + 1
            number += 1
        loop.run_until_complete(operation(loop))
    gc.collect()
    assert memory_errors > 0


def fail_scripts():
    @pyloop.async_function
    async def wait(promise):
        return await promise

    def main(number):
        _testcapi.set_nomemory(number, number + 1)
        promise, resolve, _ = Promise.with_resolvers()
        rejected = Promise(lambda _, reject: reject("no"))
        items = [wait(promise), promise.finally_(list), Promise.any([rejected]), wait(rejected)]
        Promise.all_settled(items).then(len).then(results.append)
        resolve(Promise.all([1]))

    results, failures = [], 0
    protect_code_objects()
    for number in range(120):
        try:
            try:
                pyloop.run_script(main, number)
            finally:
                _testcapi.remove_mem_hooks()
        except Exception:
            failures += 1
    assert failures > 10
    assert set(results) == {4}


def fail_new_loops():
    memory_errors = 0
    for number in range(20):
        _testcapi.set_nomemory(number, number + 1)
        try:
            pyloop._core.LoopBase()._closed = True
        except MemoryError:
            memory_errors += 1
        finally:
            _testcapi.remove_mem_hooks()
    assert memory_errors > 0


def fail_growing_queues():
    """What a queue refuses does not run, and everything else does."""
    loop = asyncio.get_running_loop()
    ran, accepted = [], []
    for schedule, args in (
        (loop.call_soon, lambda number: (ran.append, number)),
        (loop.call_later, lambda number: (number % 5 / 1000, ran.append, number)),
        (pyloop.next_tick, lambda number: (ran.append, number)),
        (pyloop.set_immediate, lambda number: (ran.append, number)),
        (pyloop.set_timeout, lambda number: (ran.append, 1 + number % 20, number)),
    ):
        for number in range(1500):  # past the length at which the ready queue is packed
            given = args(number)
            for failing in range(100):
                try:
                    _testcapi.set_nomemory(failing, 0)
                    schedule(*given)
                    break
                except MemoryError:
                    pass
                finally:
                    _testcapi.remove_mem_hooks()
            accepted.append(number)
    return ran, accepted


def check_growing_queues():
    ran, accepted = pyloop.run_script(fail_growing_queues)
    assert sorted(ran) == sorted(accepted)


# The two left out start a process or a thread, and Thread.start() hangs if its thread fails early.
@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - {"subprocesses", "watches"}))
def test_each_allocation_of_an_operation(name):
    isolated(fail_each_allocation, name, env=LEAKS_ALLOWED)


def test_each_allocation_of_a_script():
    isolated(fail_scripts, env=LEAKS_ALLOWED)


def test_making_a_loop():
    isolated(fail_new_loops)


def test_a_queue_that_cannot_grow():
    isolated(check_growing_queues)


def test_pool_thread_may_fail_to_get_its_thread_state():
    """With this many threads, most jobs are the first of theirs."""
    code = """
        import _testcapi, contextlib, time, pyloop

        def main(number):
            pyloop.queue_work(int, callback=lambda error, result: outcomes.add(type(error)))
            _testcapi.set_nomemory(0, 1)
            time.sleep(0.005)
            _testcapi.remove_mem_hooks()

        outcomes = set()
        for number in range(40):
            with contextlib.suppress(MemoryError):
                pyloop.run_script(main, number)
        print(outcomes <= {MemoryError, type(None)} and bool(outcomes))
    """
    assert python(code, env={**LEAKS_ALLOWED, "UV_THREADPOOL_SIZE": "64"}).stdout == "True\n"
