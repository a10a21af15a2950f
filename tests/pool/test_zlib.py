"""Compression, against Python's own libraries."""

import asyncio
import gzip
import random
import sys
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyloop
from pyloop import zlib as ours

DATA = random.Random(1).randbytes(100_000) + bytes(1_000_000) + b"text " * 1000
NAMES = {
    gzip: ("gzip", "gunzip"),
    zlib: ("deflate", "inflate"),
    None: ("brotli_compress", "brotli_decompress"),
}


class Format:
    def __init__(self, library):
        self.library = library or pytest.importorskip("brotli")
        self.options = {} if library else {"quality": 1}
        self.pack, self.unpack = (getattr(ours, name) for name in NAMES[library])
        self.packer, self.unpacker = (getattr(ours, f"create_{name}") for name in NAMES[library])
        self.packed = self.library.compress(DATA, **self.options)


@pytest.fixture(params=NAMES, ids=["gzip", "zlib", "brotli"], scope="module")
def kind(request):
    return Format(request.param)


async def through(stream, data, step=30_000):
    async def feed():
        for at in range(0, len(data), step):
            stream.write(data[at : at + step])
            await stream.drained()
        stream.end()

    async def collect():
        return b"".join([chunk async for chunk in stream])

    return (await pyloop.Promise.all([collect(), feed()]))[0]


@pytest.mark.parametrize("data", [b"", DATA], ids=["empty", "mixed"])
async def test_both_ways_whole_and_streamed(kind, data):
    packed = await kind.pack(data, **kind.options)
    assert kind.library.decompress(packed) == data
    assert kind.library.decompress(await through(kind.packer(**kind.options), data)) == data
    packed = kind.library.compress(data, **kind.options)
    assert await kind.unpack(packed) == await through(kind.unpacker(), packed) == data


async def test_max_length_is_exact(kind):
    assert await kind.unpack(kind.packed, max_length=len(DATA)) == DATA
    with pytest.raises(ours.TooLargeError, match=f"max_length={len(DATA) - 1} "):
        await kind.unpack(kind.packed, max_length=len(DATA) - 1)
    with pytest.raises(ours.TooLargeError):
        await through(kind.unpacker(max_length=0), kind.packed)
    with pytest.raises(ValueError, match="max_length"):
        kind.unpack(kind.packed, max_length=-1)


async def test_damage_is_an_error(kind):
    for convert in (kind.unpack, lambda data: through(kind.unpacker(), data)):
        for data in (b"", kind.packed[:-1]):
            with pytest.raises(EOFError):
                await convert(data)
        for data in (b"\xff" * 50, kind.packed + b"more than there should be"):
            with pytest.raises(getattr(kind.library, "error", zlib.error)):
                await convert(data)


async def test_a_stream_does_not_expand_ahead_of_its_reader(kind):
    stream = kind.unpacker().end(kind.library.compress(bytes(20_000_000), **kind.options))
    await stream.when("readable")
    await asyncio.sleep(0.02)
    assert sum(map(len, iter(stream.read, None))) < 1_000_000
    stream.destroy()


@settings(max_examples=30)
@given(st.lists(st.tuples(st.binary(), st.integers(0, 3)), min_size=1), st.integers(1, 40))
def test_gzip_members_and_padding_split_anywhere(members, step):
    packed = b"".join(gzip.compress(data) + bytes(padding) for data, padding in members)

    async def main():
        return await ours.gunzip(packed), await through(ours.create_gunzip(), packed, step)

    assert pyloop.run(main()) == (gzip.decompress(packed),) * 2


async def test_bad_options_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(ValueError, match="level must be"):
        ours.gzip(b"", level=10)
    monkeypatch.setitem(sys.modules, "brotli", None)
    with pytest.raises(ImportError, match=r"pyloop-asyncio\[brotli\]"):
        ours.brotli_compress(b"")
