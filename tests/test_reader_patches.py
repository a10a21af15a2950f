"""Patches of asyncio's streams that were made before pyloop was imported."""

import pytest
from support import python

PROGRAM = """
import asyncio, socket, sys, types

class Proxy:
    "Passes for the function that it wraps, as wrapt's wrappers do."
    def __init__(self, function):
        self.function, self.calls = function, 0
    def __getattr__(self, name):
        return getattr(self.function, name)
    def __get__(self, instance, owner):
        return self if instance is None else types.MethodType(self, instance)
    def __call__(self, *args):
        self.calls += 1
        return self.function(*args)

owner, name = getattr(asyncio, sys.argv[1]), sys.argv[2]
setattr(owner, name, proxy := Proxy(getattr(owner, name)))

import pyloop

async def main():
    near, far = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=near)
    far.send(b"hi")
    assert await reader.read(2) == b"hi"
    writer.close()
    far.close()

pyloop.run(main())
print(proxy.calls)
"""


@pytest.mark.parametrize(
    "method",
    ["StreamReader.read", "StreamReader.feed_data", "StreamReaderProtocol.data_received"],
)
def test_a_transparent_wrapper_is_called(method):
    assert python(PROGRAM, *method.split(".")).stdout == "1\n"
