"""Reading a small file whole."""

from collections.abc import Awaitable, Callable

from .. import tools
from ..trial import Trial, payload


async def _reads(
    trial: Trial, read: Callable[[str], Awaitable[bytes]], tasks: int, size: int
) -> None:
    async def work(count: int) -> int:
        return sum([await read(name) == content for _ in range(count)])

    content = payload(size)
    with tools.files_holding(content) as (path,):
        name = str(path)
        await trial.in_tasks(tasks, work)


async def with_pyloop(trial: Trial, tasks: int, size: int) -> None:
    import pyloop

    await _reads(trial, pyloop.fs.read_file, tasks, size)


async def with_aiofiles(trial: Trial, tasks: int, size: int) -> None:
    import aiofiles

    async def read(name: str) -> bytes:
        async with aiofiles.open(name, "rb") as file:
            return await file.read()

    await _reads(trial, read, tasks, size)
