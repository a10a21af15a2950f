"""Real servers on loopback, started once for the session."""

import contextlib
import glob
import os
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import trustme

HOST = "127.0.0.1"


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(scope="session")
def authority() -> trustme.CA:
    return trustme.CA()


@pytest.fixture(scope="session")
def client_context(authority: trustme.CA) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())


@contextlib.contextmanager
def server_home(authority: trustme.CA) -> Iterator[Path]:
    """Yield a directory with a key and certificate in server.pem."""
    with tempfile.TemporaryDirectory() as directory:
        pem = Path(directory, "server.pem")
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem)
        pem.chmod(0o600)
        yield pem.parent


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [sock.getsockname()[1] for sock in sockets]


@contextlib.contextmanager
def running(command: list[Any], probe: list[Any], **options: Any) -> Iterator[None]:
    """Run a server for the length of the block, which starts once the probe succeeds."""
    with subprocess.Popen(command, **options) as process:
        try:
            while subprocess.run(probe, capture_output=True).returncode:
                assert process.poll() is None, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture(scope="session")
def postgres(authority: trustme.CA) -> Iterator[dict[str, Any]]:
    """Yield the port, and the directory of the Unix socket."""
    programs = Path(max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))).parent
    (port,) = free_ports(1)
    with server_home(authority) as home:
        options: dict[str, Any] = {"cwd": home}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            options["user"] = "postgres"
            subprocess.run(["chown", "-R", "postgres", home], check=True)
        initdb = [programs / "initdb", "--no-sync", "--auth=trust", "--username=test", "data"]
        subprocess.run(initdb, check=True, **options)
        command = [programs / "postgres", "-Ddata", "-F", "-l", f"-h{HOST}", f"-p{port}"]
        command += [f"-k{home}", *(f"--ssl_{x}_file={home}/server.pem" for x in ("cert", "key"))]
        with running(command, [programs / "pg_isready", f"-h{HOST}", f"-p{port}"], **options):
            yield {"port": port, "directory": str(home)}


@pytest.fixture(scope="session")
def redis_server(authority: trustme.CA) -> Iterator[dict[str, dict[str, Any]]]:
    """Yield redis-py's keywords for each way of connecting."""
    plain, secure = free_ports(2)
    with server_home(authority) as home:
        command = f"""redis-server --bind {HOST} --port {plain} --unixsocket socket
            --tls-port {secure} --tls-auth-clients no
            --tls-cert-file server.pem --tls-key-file server.pem""".split()
        with running(command, ["redis-cli", "-h", HOST, "-p", str(plain), "ping"], cwd=home):
            trust = authority.cert_pem.bytes().decode()
            yield {
                "tcp": {"host": HOST, "port": plain},
                "tls": {"host": HOST, "port": secure, "ssl": True, "ssl_ca_data": trust},
                "unix": {"unix_socket_path": str(home / "socket")},
            }


@pytest.fixture(scope="session")
def nginx(authority: trustme.CA) -> Iterator[str]:
    """Yield the URL of an HTTPS server that stores what is PUT and serves it back."""
    (port,) = free_ports(1)
    with server_home(authority) as home:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (home / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; client_max_body_size 0;
                limit_req_zone $uri$server_protocol zone=slow:1m rate=1r/m;
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen {HOST}:{port} ssl http2; root files; dav_methods PUT;
                    ssl_protocols TLSv1.2 TLSv1.3; create_full_put_path on;
                    ssl_certificate server.pem; ssl_certificate_key server.pem;
                    location /slow/ {{ limit_req zone=slow burst=1; }}
                }}
            }}""")
        command = ["/usr/sbin/nginx", "-p", home, "-c", "nginx.conf", "-e", "stderr"]
        with running(command, ["test", "-e", home / "nginx.pid"]):
            yield f"https://{HOST}:{port}"
