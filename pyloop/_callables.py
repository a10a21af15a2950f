"""Checking the functions that users give."""


def check_callable(function: str, value: object) -> None:
    """Raise the error that the core's calls raise, on behalf of the one called `function`."""
    if not callable(value):
        raise TypeError(f"a callable object was expected by {function}(), got {value!r}")
