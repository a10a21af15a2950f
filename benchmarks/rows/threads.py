"""Work that leaves the loop's thread."""

import asyncio
import shutil
import socket

from ..trial import HOST, Trial, payload


async def to_thread(trial: Trial, tasks: int) -> None:
    async def work(count: int) -> int:
        return sum([await asyncio.to_thread(abs, -number) == number for number in range(count)])

    await trial.in_tasks(tasks, work)


async def getaddrinfo(trial: Trial, tasks: int) -> None:
    loop = asyncio.get_running_loop()

    async def work(count: int) -> int:
        right = 0
        for _ in range(count):
            found = await loop.getaddrinfo("localhost", 80, type=socket.SOCK_STREAM)
            right += (HOST, 80) in [entry[4] for entry in found]
        return right

    await trial.in_tasks(tasks, work)


async def subprocess(trial: Trial, tasks: int) -> None:
    echo = shutil.which("echo")

    async def work(count: int) -> int:
        right = 0
        for _ in range(count):
            child = await asyncio.create_subprocess_exec(echo, "hi", stdout=asyncio.subprocess.PIPE)
            output, _ = await child.communicate()
            right += (output, child.returncode) == (b"hi\n", 0)
        return right

    await trial.in_tasks(tasks, work)


async def pipe_bulk(trial: Trial, size: int) -> None:
    """Sends a message through a child and back. Only the parent's time counts."""
    message, pipe = payload(size), asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe)

    async def work(count: int) -> int:
        right = 0
        for _ in range(count):
            child.stdin.write(message)
            right += await child.stdout.readexactly(size) == message
        return right

    await trial.in_tasks(1, work)
    child.stdin.close()
    await child.wait()
