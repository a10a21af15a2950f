"""The private parts of the TLS and StreamReader shortcuts cannot be turned against the process."""

from pathlib import Path

import pytest
from support import python

PRELUDE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import asyncio, collections, gc, ssl, threading, types, _ssl
import pyloop, pytest
from pyloop import _core
from test_tls import client_context, connected, received

def shortcut_of(transport):
    referents = gc.get_referents(transport._ssl_protocol._transport)
    return next(each for each in referents if type(each) is _core.TlsShortcut)
"""

BORROWER = """
shortcuts, views, refusals, stop = [], [], [0], threading.Event()

def borrow(*args):
    for shortcut in shortcuts:
        try:
            views.append(memoryview(shortcut))
        except BufferError:
            refusals[0] += 1

def use_up_spare_tuples():
    "A call's arguments then need a new one, and allocating that starts a collection."
    gc.set_threshold(10**6)
    kept.append([(i, i) for i in range(2100)])
    gc.set_threshold(1)

def keep_borrowing():
    while not stop.is_set():
        borrow()

async def main(way):
    context = client_context()
    if way == "message":
        context._msg_callback = borrow
    async with connected(context) as (transport, log, peer):
        wire = [b"".join(peer.record(b"x" * 100) for _ in range(50)) for _ in range(20)]
        shortcuts.append(shortcut_of(transport))
        if way == "profile":
            sys.addaudithook(borrow)
            sys.setprofile(borrow)
        elif way == "thread":
            sys.setswitchinterval(1e-5)
            threading.Thread(target=keep_borrowing, daemon=True).start()
            while not refusals[0]:
                await asyncio.sleep(0.001)
        elif way == "collector":
            gc.callbacks.append(lambda phase, info: borrow())
            gc.collect()
        for data in wire:
            if way == "collector":
                asyncio.get_running_loop().call_soon(use_up_spare_tuples)
                peer.sock.send(data)
                await asyncio.sleep(0.01)
                continue
            await peer.send_all(data)
        stop.set()
        gc.callbacks.clear()
        assert gc.isenabled() and not views and refusals[0]
        assert received(log) == b"x" * 100_000

kept = []
pyloop.run(main(sys.argv[1]))
"""


@pytest.mark.parametrize("way", ["message", "profile", "thread", "collector"])
def test_nobody_else_gets_the_buffer_that_is_lent_to_ssl(way):
    python(PRELUDE + BORROWER, way)


IMPOSTORS = """
async def main():
    async with connected() as (transport, log, peer):
        protocol = transport._ssl_protocol
        good = [protocol._transport, protocol, protocol._sslobj._sslobj, protocol._incoming,
                protocol._outgoing, protocol._write_backlog, protocol._state, ssl.SSLWantReadError]
        _core.TlsShortcut(*good)
        for index, name in [(2, "_SSLSocket"), (3, "MemoryBIO"), (4, "MemoryBIO")]:
            impostor = type(f"_ssl.{name}", (), {"read": print, "write": print})
            with pytest.MonkeyPatch.context() as patch, pytest.raises(TypeError, match=name):
                patch.setattr(_ssl, name, impostor)
                swapped = [impostor() if type(each) is type(good[index]) else each for each in good]
                _core.TlsShortcut(*swapped)
        for index in range(5):
            for odd in (None, 1, int, b""):
                with pytest.raises((TypeError, AttributeError)):
                    _core.TlsShortcut(*good[:index], odd, *good[index + 1:])
        released = memoryview(b"x")
        released.release()
        with pytest.raises(ValueError, match="released"):
            transport.write(released)
        for odd in (None, 1, int, types.SimpleNamespace(_ssl_protocol=None)):
            with pytest.raises((TypeError, AttributeError)):
                _core.tls_write(odd, b"x")
        for args in [(), (transport,), (transport, "x"), (transport, b"x", b"y")]:
            with pytest.raises(TypeError):
                _core.tls_write(*args)
        transport.write(data=b"still sound")
        await peer.send(b"")
        assert peer.read() == b"still sound"

pyloop.run(main())
"""


def test_the_tls_shortcut_refuses_odd_objects():
    python(PRELUDE + IMPOSTORS)


ODD_READERS = """
loop = asyncio.new_event_loop()
fields = dict(vars(asyncio.StreamReader(loop=loop)), _waiter=loop.create_future())
calls = [
    lambda reader: _core.feed_data(reader, b"a\\n"),
    lambda reader: _core.take_up_to(reader, 1, False),
    lambda reader: _core.take_exactly(reader, 1, True),
    lambda reader: _core.take_until(reader, b"\\n", False),
    _core.start_waiting,
]
# A class caches its attributes without owning them, so its __dict__ must not be written to.
for odd in (None, 1, b"", int, type("Reader", (), fields)):
    for call in calls:
        with pytest.raises((TypeError, AttributeError)):
            call(odd)

for name in fields:
    for odd in (None, -1, 10**30, "x", b"x", [], object()):
        for call in calls:
            reader = asyncio.StreamReader(loop=loop)
            reader._buffer += b"b\\n"
            setattr(reader, name, odd)
            try:
                assert call(reader) in (None, b"b", b"b\\n")
            except (TypeError, AttributeError, AssertionError) as error:
                assert type(error) is not AssertionError or "feed_eof" in str(error)

reader = asyncio.StreamReader(loop=loop)
reader.feed_data(b"abc")
with memoryview(reader._buffer) as view:
    assert _core.take_up_to(reader, 2, False) is None and view == b"abc"
loop.close()
"""


def test_the_reader_shortcut_refuses_odd_objects():
    python(PRELUDE + ODD_READERS)
