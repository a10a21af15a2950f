"""Helpers that several test modules use."""

import functools
import os
import re
import ssl
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python(code, *args, env=(), timeout=60, status=0):
    """Run code, or a Path, in a new interpreter; check its exit status and return the process."""
    program = [str(code)] if isinstance(code, Path) else ["-c", textwrap.dedent(code)]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", *program, *map(str, args)],
        env={**os.environ, "PYTHONPATH": path, **dict(env)},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def code_blocks(page):
    """Return the ```python blocks of a Markdown page, given its path from the project's root."""
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@functools.cache
def tls_contexts():
    """Return (server, client) contexts around one certificate for 127.0.0.1."""
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    subject = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    with tempfile.TemporaryDirectory() as directory:
        command = f"{request} {subject}".split()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(f"{directory}/cert", f"{directory}/key")
        client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client.load_verify_locations(f"{directory}/cert")
    return server, client


def snapshot_of(delays_ns):
    """Return the DelaySnapshot of these delays, as the core counts them."""
    from pyloop import _core, health

    sampler = _core.DelaySampler(1_000_000, False)
    for delay_ns in delays_ns:
        sampler.record(delay_ns)
    return health.DelaySnapshot(sampler.buckets(False))
