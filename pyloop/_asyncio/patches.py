"""Noticing other people's patches, which a native path must not skip."""

from types import FunctionType


def is_original(function: object, module: str) -> bool:
    """Whether this is a function written in that module, and so not a wrapper or a mock."""
    return type(function) is FunctionType and function.__globals__.get("__name__") == module
