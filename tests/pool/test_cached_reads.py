"""Small files that the kernel holds are read without a thread, and nothing else changes."""

import asyncio
import os
import threading

import pytest

import pyloop
from pyloop import fs, thread_pool_stats

CONTENT = bytes(range(256)) * 64


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    return tmp_path / "file"


async def read(path):
    """Return the content, and whether the read was done without waiting for a thread."""
    before = thread_pool_stats()
    content = await fs.read_file(path)
    return content, thread_pool_stats().total_wait_ms == before.total_wait_ms


async def warm(path):
    for _ in range(200):
        if (await read(path))[1]:
            return
        await asyncio.sleep(0.01)
    pytest.skip("this kernel or file system has no cached reads")


async def test_the_callback_comes_in_poll_after_as_many_immediates_as_in_node(path):
    def again(count):
        log.append(count)
        if count < 5:
            pyloop.set_immediate(again, count + 1)

    def begin():
        before = thread_pool_stats().completed
        fs.read_file(path, callback=lambda *outcome: log.append((pyloop.current_phase(), outcome)))
        log.append(thread_pool_stats().completed - before)
        pyloop.set_immediate(again, 1)

    log = []
    while log[:1] != [1]:  # a slow machine may send one to the pool
        await warm(path)
        log.clear()
        pyloop.set_immediate(begin)
        while len(log) < 7:
            await asyncio.sleep(0.001)
    assert log[1:4] == [1, 2, 3] and ("poll", (None, CONTENT)) in log


async def test_each_change_is_seen(path):
    for content in (CONTENT[:4096], CONTENT * 4, b"x"):
        path.write_bytes(content)
        assert await fs.read_file(path) == content
        await warm(path)
        assert await fs.read_file(path) == content
    path.unlink()
    with pytest.raises(FileNotFoundError):
        await fs.read_file(path)


async def test_a_file_that_is_partly_on_disk_is_read_whole(path):
    await warm(path)
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 4096, 0, os.POSIX_FADV_DONTNEED)
    assert await fs.read_file(path) == CONTENT


async def test_a_pipe_is_opened_once(path):
    await warm(path)
    path.unlink()
    os.mkfifo(path)
    writing = asyncio.ensure_future(asyncio.to_thread(path.write_bytes, b"piped"))
    await asyncio.sleep(0.02)
    assert await read(path) == (b"piped", False)
    await writing


async def test_it_waits_its_turn_on_a_full_pool(path):
    await warm(path)
    release = threading.Event()
    jobs = [pyloop.queue_work(release.wait) for _ in range(thread_pool_stats().size)]
    reading = asyncio.ensure_future(read(path))
    await asyncio.sleep(0.02)
    was_done = reading.done()
    release.set()
    await pyloop.Promise.all(jobs)
    assert not was_done and await reading == (CONTENT, False)
