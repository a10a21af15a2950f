"""Files, hashing, compression and name lookups all share one pool of four threads.

Eight slow jobs fill it, so a quick stat() has to queue behind them. Run it again with
UV_THREADPOOL_SIZE=16 and the stat() has a thread at once.
"""

import time

import pyloop
from pyloop import Promise


@pyloop.async_function
async def main() -> None:
    key, derived, noise, packed, address = await Promise.all(
        [
            pyloop.crypto.pbkdf2("secret", "salt", 1000, 8, "sha256"),
            pyloop.crypto.scrypt("secret", "salt", 8),
            pyloop.crypto.random_bytes(16),
            pyloop.zlib.gzip("la" * 1000),
            pyloop.dns.lookup("localhost", family=4),
        ]
    )
    print("pbkdf2:", key.hex())
    print("scrypt:", derived.hex())
    print("random bytes:", len(noise))
    print("gzip and back:", len(await pyloop.zlib.gunzip(packed)))
    print("localhost:", address.address)

    finished: list[None] = []
    jobs = [pyloop.queue_work(time.sleep, 0.1).then(finished.append) for _ in range(8)]
    await pyloop.fs.stat(__file__)
    size = pyloop.thread_pool_stats().size
    print(f"with {size} threads, stat() came after {len(finished)} of {len(jobs)} slow jobs")


if __name__ == "__main__":
    pyloop.run_script(main)
