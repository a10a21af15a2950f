"""The hardware and system software that a measurement ran on."""

import os
import platform
import re
import subprocess
from pathlib import Path

from . import services
from .rows.node_style import NODE


def _version(program: str, *arguments: str) -> str:
    try:
        printed = subprocess.check_output([services.program(program), *arguments], text=True)
    except (services.ServiceError, subprocess.CalledProcessError):
        return "not installed"
    return re.search(r"\d+(\.\d+)+", printed)[0]


def describe() -> dict[str, str]:
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    virtual = ", virtual" if " hypervisor" in processors else ""
    cores = f"{len(os.sched_getaffinity(0))} cores{virtual}"
    return {
        "Processor": f"{model[1] if model else platform.machine()}, {cores}",
        "Linux": re.match(r"[\d.]+", platform.release())[0],
        "libuv": _version("pkg-config", "--modversion", "libuv"),
        "Node": _version(NODE, "--version"),
        "PostgreSQL": _version("postgres", "--version"),
        "Redis": _version("redis-server", "--version"),
    }
