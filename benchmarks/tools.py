"""The C programs and the certificate that network rows use, and where processes run."""

import os
import socket
import ssl
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .trial import HOST

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "benchmarks" / "native"
BUILT = ROOT / "build" / "bench-tools"
AUTHORITY = BUILT / "authority.pem"
CERTIFICATE = BUILT / "server.pem"
BACKLOG = 4096

# The far end of a network row gets the last core, and the loop under test the others.
_CORES = sorted(os.sched_getaffinity(0))
FAR_CORES = _CORES[-1:]
NEAR_CORES = _CORES[:-1] or _CORES


def _certify(path: Path, *options: str | Path) -> None:
    """Writes a new key and its certificate."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650"
    command = [*request.split(), "-subj", f"/CN={path.stem}", "-keyout", "-", *options]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)


def build() -> None:
    """Makes whatever is missing or older than its source."""
    BUILT.mkdir(parents=True, exist_ok=True)
    newest = max(source.stat().st_mtime for source in SOURCES.iterdir())
    for program in BUILT / "load", BUILT / "server":
        if not program.exists() or program.stat().st_mtime < newest:
            sources = SOURCES / f"{program.name}.c", SOURCES / "link.c"
            flags = "-O2 -Wall -Wextra -lssl -lcrypto"
            subprocess.run(["cc", "-o", program, *sources, *flags.split()], check=True)
    if not AUTHORITY.exists():
        _certify(AUTHORITY, "-addext", "keyUsage=keyCertSign")
    if not CERTIFICATE.exists():
        leaf = f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:FALSE"
        _certify(CERTIFICATE, "-CA", AUTHORITY, *leaf.split())


def server_context(tls: bool) -> ssl.SSLContext | None:
    if not tls:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE)
    return context


def listener() -> socket.socket:
    """A loopback listener. asyncio sets TCP_NODELAY only on sockets that name their protocol."""
    sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    sock.bind((HOST, 0))
    sock.listen(BACKLOG)
    sock.setblocking(False)
    return sock


@contextmanager
def files_holding(*contents: bytes) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory(prefix="pyloop-bench-") as directory:
        paths = [Path(directory, str(index)) for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        yield paths


@contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """Keeps this thread, and the processes that it starts meanwhile, on `cores`."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def running(
    command: Sequence[object], cores: Sequence[int] = FAR_CORES, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    with pinned(cores):
        process = subprocess.Popen([str(word) for word in command], **options)
    with process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def c_server(*arguments: Path, cores: Sequence[int] = FAR_CORES) -> Iterator[tuple[int, int]]:
    """Runs native/server.c, and gives its port and process id."""
    with listener() as sock:
        command = [BUILT / "server", sock.fileno(), *arguments]
        with running(command, cores, pass_fds=[sock.fileno()]) as process:
            yield sock.getsockname()[1], process.pid
