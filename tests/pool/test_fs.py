"""Files: whole, and as streams."""

import asyncio
import errno
import os
import random
import threading
from pathlib import Path

import pytest
from support import python

import pyloop
from pyloop import fs
from pyloop.stream import ClosedError, pipeline

DATA = random.Random(1).randbytes(1_200_000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


async def collect(stream):
    return [chunk async for chunk in stream]


@pytest.mark.parametrize("size", [0, 1, 16384, 512 * 1024 - 1, 512 * 1024, len(DATA)])
async def test_what_is_written_is_read(path, size):
    path.write_bytes(b"older and longer")
    assert await fs.write_file(path, DATA[:size]) is None
    assert await fs.read_file(path) == path.read_bytes() == DATA[:size]


@pytest.mark.parametrize("spell", [str, os.fsencode, Path])
async def test_every_call_takes_every_kind_of_path(tmp_path, spell):
    odd = os.fsdecode(b"caf\xe9")
    folder, first, second = (spell(tmp_path / name) for name in ("a/b", "a/b/z", f"a/b/{odd}"))
    await fs.mkdir(folder, recursive=True)
    await fs.mkdir(folder, recursive=True)
    await fs.write_file(first, "añ\r\n", mode=0o600)
    await fs.rename(first, second)
    await fs.append_file(second, memoryview(b"!"))
    await fs.append_file(first, "new")
    assert await fs.read_file(second, encoding="utf-8") == "añ\r\n!"
    assert (await fs.stat(second)).st_mode & 0o777 == 0o600
    assert await fs.readdir(folder) == [os.fspath(spell(name)) for name in (odd, "z")]
    await pyloop.Promise.all([fs.unlink(first), fs.unlink(second)])
    await fs.rmdir(folder)
    assert os.listdir(tmp_path / "a") == []


@pytest.mark.parametrize("follow", [True, False])
async def test_stat_has_every_field_of_os_stat(path, follow):
    path.write_text("text")
    os.utime(path, ns=(-1_500_000_001, 1_700_000_000_123_456_789))
    (link := path.with_name("link")).symlink_to(path)
    ours, theirs = (
        await fs.stat(link, follow_symlinks=follow),
        os.stat(link, follow_symlinks=follow),
    )
    fields = [name for name in dir(theirs) if name.startswith("st_")]
    assert ours == theirs
    assert [getattr(ours, name) for name in fields] == [getattr(theirs, name) for name in fields]


@pytest.mark.parametrize("spell", [os.fsencode, Path])
@pytest.mark.parametrize(
    "ours, theirs, name",
    [
        (fs.read_file, open, "missing"),
        (fs.read_file, open, "."),
        (lambda path: collect(fs.create_read_stream(path)), open, "missing"),
        (lambda path: collect(fs.create_read_stream(path)), open, "."),
        (lambda path: fs.write_file(path, "", flag="wx"), lambda path: open(path, "x"), "file"),  # noqa: SIM115
        (lambda path: fs.create_write_stream(path).end().finished(), os.stat, "missing/file"),
        (lambda path: fs.append_file(path, ""), os.stat, "file/below"),
        (fs.stat, os.stat, "x" * 300),
        (fs.readdir, os.listdir, "file"),
        (fs.mkdir, os.mkdir, "file"),
        (fs.unlink, os.unlink, "missing"),
        (fs.rmdir, os.rmdir, "file"),
        (lambda path: fs.rename(path, path), lambda path: os.rename(path, path), "missing"),
    ],
)
async def test_errors_are_those_of_os(path, ours, theirs, name, spell):
    path.touch()
    with pytest.raises(OSError) as expected:
        theirs(spell(path.parent / name))
    with pytest.raises(expected.type) as caught:
        await ours(spell(path.parent / name))
    assert str(caught.value) == str(expected.value)
    assert caught.value.filename == expected.value.filename


async def test_bad_arguments_raise_before_the_file_is_touched(path):
    path.write_text("precious")
    for error, call in [
        (TypeError, lambda: fs.write_file(path, 5)),
        (TypeError, lambda: fs.read_file(0)),
        (TypeError, lambda: fs.create_write_stream(path, mode="rw")),
        (UnicodeError, lambda: fs.write_file(path, "ñ", encoding="ascii")),
        (LookupError, lambda: fs.read_file(path, encoding="hex")),
        (LookupError, lambda: fs.create_write_stream(path, encoding="nope")),
        (ValueError, lambda: fs.write_file(path, "", flag="r")),
        (ValueError, lambda: fs.write_file(f"{path}\0", "")),
        (ValueError, lambda: fs.unlink(f"{path}\0")),
        (ValueError, lambda: fs.create_write_stream(path, high_water_mark=0)),
        (ValueError, lambda: fs.create_read_stream(path, start=2, end=1)),
    ]:
        with pytest.raises(error):
            call()
    assert await fs.read_file(path) == b"precious"


async def test_a_buffer_may_change_once_the_call_returns(path):
    data = bytearray(DATA)
    written = fs.write_file(path, data)
    data.clear()
    await written
    assert path.read_bytes() == DATA


async def test_a_file_with_no_size_is_read_to_its_end(path):
    os.mkfifo(path)
    writer = threading.Thread(target=path.write_bytes, args=[DATA])
    writer.start()
    assert await fs.read_file(path) == DATA
    writer.join()


async def test_text_that_does_not_decode_is_an_error(path):
    path.write_bytes("añ".encode()[:-1])
    with pytest.raises(UnicodeDecodeError):
        await fs.read_file(path, encoding="utf-8")
    with pytest.raises(UnicodeDecodeError):
        await collect(fs.create_read_stream(path, encoding="utf-8"))


def test_small_files_take_one_trip_and_need_no_gil(path):
    code = """
        import ctypes, sys, pyloop
        from pyloop import fs, thread_pool_stats
        nap = ctypes.PyDLL(None).usleep  # keeps the GIL
        def main():
            sys.setswitchinterval(1000)
            calls = (fs.write_file, "text"), (fs.read_file,), (fs.stat,)
            for count, (function, *args) in enumerate(calls, 1):
                function(sys.argv[1], *args)
                while thread_pool_stats().completed < count:
                    nap(1000)
        pyloop.run_script(main)
        print(thread_pool_stats().completed)
    """
    assert python(code, path).stdout == "3\n"


def test_the_events_of_streams_and_their_phases(path):
    log = []

    def watch(stream):
        for event in ("open", "data", "end", "drain", "finish", "close"):
            stream.on(
                event, lambda *_, event=event: log.append(f"{event} {pyloop.current_phase()}")
            )
        return stream

    def main():
        writer = watch(fs.create_write_stream(path, high_water_mark=4))
        log.append([writer.write("ab"), writer.write("cd")])
        writer.once("drain", writer.end)
        writer.on("close", lambda: watch(fs.create_read_stream(path, high_water_mark=3)))

    pyloop.run_script(main)
    events = ["open", "drain", "finish", "close", "open", "data", "data", "end", "close"]
    assert log == [[True, False], *(f"{event} poll" for event in events)]


async def test_ranges_and_split_characters(path):
    writer = fs.create_write_stream(path, encoding="utf-16")
    writer.write("añ")
    await writer.end("😀z").finished()
    assert path.read_bytes() == "añ😀z".encode("utf-16")
    stream = fs.create_read_stream(path, encoding="utf-16", high_water_mark=1)
    assert await collect(stream) == list("añ😀z")
    await stream.finished()
    stream = fs.create_read_stream(path, start=2, end=6, high_water_mark=4)
    assert await collect(stream) == [path.read_bytes()[2:6], path.read_bytes()[6:7]]
    await stream.finished()


async def test_a_reader_stops_at_its_mark_and_closes_when_left(path):
    path.write_bytes(DATA)
    stream = fs.create_read_stream(path, high_water_mark=1000)
    async for _ in stream:
        await asyncio.sleep(0.02)
        assert stream.bytes_read <= 2000
        break
    await stream.when("close")
    assert stream._file.closed


async def test_a_slow_target_holds_back_the_source(path):
    path.write_bytes(DATA)
    source = fs.create_read_stream(path)
    slow = fs.create_write_stream(path.with_name("slow"), high_water_mark=1)
    fast = fs.create_write_stream(path.with_name("fast"))
    leads = []
    source.pipe(slow)
    source.pipe(fast)
    source.on("data", lambda _: leads.append(source.bytes_read - slow.bytes_written))
    await pyloop.Promise.all([source.finished(), slow.finished(), fast.finished()])
    assert path.with_name("slow").read_bytes() == path.with_name("fast").read_bytes() == DATA
    assert max(leads) <= 2 * 65536


async def test_a_full_disk_fails_the_write_and_closes_the_pipeline(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(fs._streams, "write_all", refuse)
    path.write_bytes(DATA)
    source, target = fs.create_read_stream(path), fs.create_write_stream(path.with_name("copy"))
    errors = []
    target.write("first", errors.append)
    with pytest.raises(OSError, match=r"No space left.*copy") as caught:
        await pipeline(source, target)
    assert errors == [caught.value] and source.closed and target.closed
    with pytest.raises(OSError, match="No space left"):
        await target.drained()


def test_a_short_write_reports_what_stopped_it(path):
    code = """
        import resource, sys, pyloop
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        def main():
            pyloop.fs.write_file(sys.argv[1], "x" * 20, callback=lambda error, _: print(error))
        pyloop.run_script(main)
    """
    assert python(code, path).stdout == f"[Errno {errno.EFBIG}] File too large: '{path}'\n"


async def test_a_write_after_end_is_an_error_that_loses_nothing_else(path):
    writer = fs.create_write_stream(path).end("kept")
    assert writer.write("late") is False
    assert isinstance(await writer.when("error"), ClosedError)
    await writer.finished()
    assert path.read_text() == "kept"


async def test_destroy_fails_whatever_waits(path):
    writer, errors = fs.create_write_stream(path), []
    writer.write(DATA, errors.append)
    waiting = pyloop.Promise.all_settled([writer.drained(), writer.finished()])
    writer.destroy().destroy()
    errors += [outcome.reason for outcome in await waiting]
    assert [type(error) for error in errors] == [ClosedError] * 3
    assert writer._file.closed


def test_an_error_with_no_listener_raises(path):
    with pytest.raises(FileNotFoundError):
        pyloop.run_script(fs.create_read_stream, path)


def test_a_large_file_passes_in_constant_memory(path):
    code = """
        import sys, tracemalloc, pyloop
        from pyloop import fs, stream, zlib
        async def main():
            tracemalloc.start()
            reader, unpacked = fs.create_read_stream(sys.argv[1]), zlib.create_gunzip()
            done = stream.pipeline(reader, zlib.create_gzip(level=1), unpacked)
            size = sum([len(chunk) async for chunk in unpacked])
            await done
            print(size >> 20, tracemalloc.get_traced_memory()[1] < 4 << 20)
        pyloop.run(main())
    """
    with path.open("wb") as file:
        file.truncate(64 << 20)
    assert python(code, path).stdout == "64 True\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "iso2022_jp", "shift_jisx0213"])
@pytest.mark.parametrize("first", range(3))
async def test_appended_text_reads_back_whole_with_one_byte_order_mark(path, encoding, first):
    def through_stream(text):
        target = fs.create_write_stream(path, encoding=encoding, flag="a")
        target.write(text[0])
        return target.end(text[1:]).finished()

    writers = [
        lambda text: fs.append_file(path, text, encoding=encoding),
        lambda text: fs.write_file(path, text, encoding=encoding, flag="a"),
        through_stream,
    ]
    for write in writers[first:] + writers[:first]:
        await write("aかaか")
    assert path.read_bytes().startswith("a".encode(encoding))
    assert path.read_text(encoding) == "aかaか" * 3


async def test_a_pipeline_that_could_not_pass_everything_on_fails(path):
    path.write_text("é", "utf-8")
    narrow = fs.create_write_stream(f"{path}.ascii", encoding="ascii")
    with pytest.raises(UnicodeEncodeError):
        await pipeline(fs.create_read_stream(path, encoding="utf-8"), narrow)
    ended = fs.create_write_stream(f"{path}.ended")
    await ended.end().finished()
    source = fs.create_read_stream(path)
    with pytest.raises(ClosedError, match="ended too soon"):
        await pipeline(source, ended)
    assert source.closed


@pytest.mark.parametrize("pause", [0, 0.05])
@pytest.mark.parametrize("when", ["made", "open"])
def test_what_a_stream_took_is_written_though_its_loop_closes(path, when, pause):
    code = """
        import sys, time, pyloop
        async def main():
            target = pyloop.fs.create_write_stream(sys.argv[1])
            full = pyloop.fs.create_write_stream("/dev/full")
            if sys.argv[2] == "open":
                await pyloop.Promise.all([target.when("open"), full.when("open")])
            full.write("x")
            for number in range(1000):
                target.write(f"{number},")
            loop.stop()
        loop = pyloop.new_event_loop()
        loop.create_task(main())
        loop.run_forever()
        time.sleep(float(sys.argv[3]))
        loop.close()
    """
    done = python(code, path, when, pause, env={"PYTHONWARNINGS": "error"})
    assert path.read_text() == "".join(f"{number}," for number in range(1000))
    assert done.stderr.splitlines() == [
        "Writing '/dev/full' failed as its loop closed: [Errno 28] No space left on device"
    ]
