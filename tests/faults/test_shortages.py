"""Running out of descriptors or of disk is an error that passes."""

import asyncio
import errno
import gc
import os
import resource
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

import pyloop
from faults.gauges import descriptors
from faults.harness import (
    HOST,
    KINDS,
    NOISE,
    hang_up,
    in_new_process,
    serving,
    until,
    use_child,
    use_everything,
)
from pyloop import fs, net, stream, zlib


@contextmanager
def descriptors_left(spare):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    taken = []
    with suppress(OSError):
        while True:
            taken.append(os.open("/", os.O_RDONLY))
    for _ in range(spare):
        os.close(taken.pop())
    try:
        yield
    finally:
        for fd in taken:
            os.close(fd)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def accept_with_no_descriptors(kinds):
    asyncio.constants.ACCEPT_RETRY_DELAY = 0.05
    for kind in kinds:
        async with serving(kind) as service:
            heard = service.reports
            if kind == "net":
                service._server.on("error", lambda error, to=heard: to.append({"exception": error}))
            waiting = [socket.create_connection((HOST, service.port)) for _ in range(5)]
            with descriptors_left(0):
                await until(heard.__len__)
                await service.serves()
            for sock in waiting:
                name = HOST if service.context else None
                reader, writer = await asyncio.open_connection(
                    sock=sock, ssl=service.context, server_hostname=name
                )
                writer.write(b"late")
                assert await reader.readexactly(4) == b"late"
                await hang_up(writer)
            assert {context["exception"].errno for context in heard} == {errno.EMFILE}
            await asyncio.sleep(0.1)  # asyncio sets a retry for each failure
            heard.clear()


def test_clients_wait_until_a_server_has_descriptors_again():
    in_new_process(accept_with_no_descriptors, KINDS)


async def try_each_with_few_descriptors(path):
    async def connect():
        await hang_up((await asyncio.open_connection(*address))[1])

    async def connect_emitter():
        connection = net.connect(address[1], HOST)
        await connection.when("connect")
        await connection.destroy().when("close")

    async def listen():
        (await loop.create_server(asyncio.Protocol, HOST, 0)).close()

    async def use_datagrams():
        opening = loop.create_datagram_endpoint(asyncio.DatagramProtocol, (HOST, 0))
        (await opening)[0].close()

    async def use_files():
        await fs.write_file(path, "text")
        assert await fs.read_file(path) == b"text"
        await stream.pipeline(fs.create_read_stream(path), fs.create_write_stream(path + "2"))

    async def use_another_loop():
        async def use_pool():
            return await pyloop.queue_work(int, "1")

        def run_it():
            other = pyloop.new_event_loop()
            try:
                assert other.run_until_complete(use_pool()) == 1
            finally:
                other.close()

        await asyncio.to_thread(run_it)

    loop = asyncio.get_running_loop()
    async with serving() as service:
        await use_everything(service, path)
        with socket.create_server((HOST, 0)) as listener:
            address = listener.getsockname()
            uses = connect, connect_emitter, use_datagrams, use_child, use_files, use_another_loop
            for use in (*uses, listen):
                await use()
                await service.serves()
                before, has_worked = descriptors(), []
                for spare in range(16):
                    with descriptors_left(spare):
                        try:
                            await use()
                            has_worked.append(spare)
                        except OSError as error:
                            # Where asyncio cannot make a listener, it names no cause.
                            assert error.errno == errno.EMFILE or use is listen, (use, error)
                    await until(lambda most=before: descriptors() <= most)
                assert 15 in has_worked and (0 not in has_worked or use is listen), use
        gc.collect()


def test_each_call_works_or_says_that_descriptors_ran_out(tmp_path):
    in_new_process(try_each_with_few_descriptors, str(tmp_path / "file"))


async def fill_disk(path, is_device):
    def is_full(error):
        return (error.errno, error.filename) == (errno.ENOSPC, path)

    async with serving() as service:
        for write in (fs.write_file, fs.append_file):
            with pytest.raises(OSError, check=is_full):
                await write(path, NOISE)
        target, outcomes = fs.create_write_stream(path, high_water_mark=1), []
        with pytest.raises(OSError, check=is_full):
            for at in range(0, len(NOISE), 10_000):
                target.write(NOISE[at : at + 10_000], outcomes.append)
                await target.drained()
        accepted = outcomes.count(None) * 10_000
        assert is_full(outcomes[-1]) and target.bytes_written == accepted
        if not is_device:
            assert accepted > 0 and (await fs.read_file(path))[:accepted] == NOISE[:accepted]
        source = net.connect(service.port, HOST).end(NOISE)
        with pytest.raises(OSError, check=is_full):
            await stream.pipeline(source, zlib.create_gzip(level=0), fs.create_write_stream(path))
        assert source.closed
        if not is_device:
            await fs.write_file(path, "room again")
            assert await fs.read_file(path) == b"room again"


def test_a_device_that_is_always_full():
    pyloop.run(fill_disk("/dev/full", True))


def fill_small_disk(directory):
    """In a mount namespace of its own."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "small", directory], check=True)
    return fill_disk(f"{directory}/file", False)


def test_a_disk_that_fills_keeps_every_write_that_it_accepted(tmp_path):
    in_new_process(fill_small_disk, str(tmp_path), namespaces="--mount")
