"""Taking the text and bytes that users give."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

Data: TypeAlias = "str | ReadableBuffer"


def to_bytes(data: Data, encoding: str = "utf-8") -> bytes:
    """Encode text, and copy anything that could change while a thread reads it."""
    if type(data) is bytes:
        return data
    if isinstance(data, str):
        return str.encode(data, encoding)
    try:
        return bytes(memoryview(data))
    except TypeError:
        raise TypeError(f"expected str or a bytes-like object, not {type(data).__name__}") from None


def check_encoding(encoding: str) -> None:
    """Raise LookupError now, and not after the work, unless this names a text encoding."""
    "".encode(encoding)
