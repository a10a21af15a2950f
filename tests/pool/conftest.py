"""Runs this directory's `async def` tests on pyloop."""

import functools
import inspect

import pytest

import pyloop


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return

    @functools.wraps(test)
    def run(**fixtures):
        errors = []

        async def main():
            loop = pyloop._core.running_loop("test")
            loop.set_exception_handler(lambda _, context: errors.append(context))
            await test(**fixtures)

        pyloop.run(main())
        assert errors == []

    pyfuncitem.obj = run
