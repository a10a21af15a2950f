"""Add up a field of a JSON Lines file of any size, in constant memory, without stalling the loop.

usage: stream_large_file.py FILE, where each line is like {"amount": 3}.
"""

import json
import sys

import pyloop


@pyloop.async_function
async def main(path: str) -> None:
    records = total = 0
    unfinished = b""
    async for chunk in pyloop.fs.create_read_stream(path):
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        records += len(lines)
        total += sum(json.loads(line)["amount"] for line in lines)
    if unfinished:
        records += 1
        total += json.loads(unfinished)["amount"]
    print(f"{records} records, {total} in all")


if __name__ == "__main__":
    pyloop.run_script(main, sys.argv[1])
