"""Checking and naming the functions that users give."""

import functools


def check_callable(function: str, value: object) -> None:
    """Raise the error that the core's calls raise, on behalf of the one called `function`."""
    if not callable(value):
        raise TypeError(f"a callable object was expected by {function}(), got {value!r}")


def without_partials(callback: object) -> object:
    while isinstance(callback, functools.partial):
        callback = callback.func
    return callback


def qualified_name(callback: object) -> str:
    return str(getattr(callback, "__qualname__", type(callback).__qualname__))
