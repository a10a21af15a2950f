"""Key derivation and random bytes from hashlib and os, on the thread pool.

Each function calls `callback(error, result)` in the poll phase or, without one, returns a Promise.
Text is encoded as UTF-8.
"""

import hashlib
import os
from functools import partial

from pyloop._data import Data, to_bytes
from pyloop._pool import Callback, Job, Outcome

__all__ = ["pbkdf2", "random_bytes", "scrypt"]


def pbkdf2(
    password: Data,
    salt: Data,
    iterations: int,
    length: int,
    digest: str,
    *,
    callback: Callback = None,
) -> Outcome[bytes]:
    """Derive a key of `length` bytes with PBKDF2 and a hash such as "sha256"."""
    args = digest, to_bytes(password), to_bytes(salt), iterations, length
    return Job.WORK.submit(pbkdf2, callback, hashlib.pbkdf2_hmac, *args)


def scrypt(
    password: Data,
    salt: Data,
    length: int,
    *,
    n: int = 16384,
    r: int = 8,
    p: int = 1,
    maxmem: int = 32 * 1024 * 1024,
    callback: Callback = None,
) -> Outcome[bytes]:
    """Derive a key of `length` bytes with scrypt, whose costs default to Node's."""
    derive = partial(
        hashlib.scrypt, salt=to_bytes(salt), n=n, r=r, p=p, maxmem=maxmem, dklen=length
    )
    return Job.WORK.submit(scrypt, callback, derive, to_bytes(password))


def random_bytes(size: int, *, callback: Callback = None) -> Outcome[bytes]:
    """Return bytes from the system's secure source of randomness."""
    return Job.WORK.submit(random_bytes, callback, os.urandom, size)
