"""Keep other projects' tests on this machine."""

import ast
import functools
import inspect
import ipaddress
import re
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

# In the namespace, localhost has both of its addresses, whatever the machine's hosts file says.
SET_UP = 'ip link set lo up && mount --bind "$0" /etc/hosts && exec "$@"'
HOST_IN_TEXT = re.compile(
    r"(?:[\w-]+\.)+(?:com|org|net|io|de|ru|tld|invalid|example)\b(?![.(_])"
    r"|(?<![\d.])(?!127\.|0\.0\.0\.0)\d{1,3}(?:\.\d{1,3}){3}\b"
)
HOST_ARGUMENT = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}


@functools.cache
def isolation() -> list[str]:
    """Return a prefix that runs a command with `lo` as its only interface, where allowed."""
    prefix = [
        "unshare",
        "--net",
        "--mount",
        "sh",
        "-c",
        SET_UP,
        str(Path(__file__).parent / "hosts"),
    ]
    allowed = subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if allowed else []


@functools.cache
def names_outside_host(test: Callable[..., object]) -> bool:
    """Say whether a string in the test, its docstring apart, names another machine."""
    source = inspect.getsource(test)
    if not HOST_IN_TEXT.search(source):
        return False
    tree = ast.parse(f"if True:\n{source}" if source[0] == " " else source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    return any(
        isinstance(node, ast.Constant)
        and isinstance(node.value, str)
        and node not in docstrings
        and HOST_IN_TEXT.search(node.value)
        for node in ast.walk(tree)
    )


def is_local(host: str | bytes | None) -> bool:
    name = host.decode("latin-1") if isinstance(host, bytes) else host or "localhost"
    try:
        address = ipaddress.ip_address(name.removeprefix("::ffff:"))
    except ValueError:
        return name.rstrip(".").lower() == "localhost"
    return address.is_loopback or address.is_unspecified


def refuse_outside_hosts(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook for what names_outside_host() misses: fail before anything is sent."""
    if event in HOST_ARGUMENT:
        host = args[0]
    elif event == "socket.getnameinfo":
        host = args[0][0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if not is_local(host):
        raise socket.gaierror(socket.EAI_NONAME, f"{host!r} is not a loopback address")
