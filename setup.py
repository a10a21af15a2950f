"""Build pyloop._core. PYLOOP_CFLAGS adds flags to both the compiler and the linker."""

import os
import shlex
import subprocess
import sys
from glob import glob

from setuptools import Extension, setup

NO_LIBUV = """\
pyloop needs pkg-config and the headers of libuv 1.44 or newer. Install them with one of:
    apt-get install libuv1-dev pkg-config    (Debian, Ubuntu)
    dnf install libuv-devel pkgconf          (Fedora, RHEL)
    apk add libuv-dev pkgconf                (Alpine)"""


def libuv_flags(kind: str) -> list[str]:
    try:
        return shlex.split(
            subprocess.check_output(["pkg-config", kind, "libuv >= 1.44"], text=True)
        )
    except (OSError, subprocess.CalledProcessError):
        sys.exit(NO_LIBUV)


if sys.platform != "linux":
    sys.exit(f"pyloop runs on Linux only, and this platform is {sys.platform}.")
if sys.implementation.name != "cpython":
    sys.exit(f"pyloop runs on CPython only, and this Python is {sys.implementation.name}.")

flags = ["-O2", "-flto=auto", "-fno-plt", *shlex.split(os.environ.get("PYLOOP_CFLAGS", ""))]
language = ["-std=c11", "-fvisibility=hidden", "-Wall", "-Wextra", "-Wno-unused-parameter"]

setup(
    ext_modules=[
        Extension(
            "pyloop._core",
            sources=sorted(glob("csrc/**/*.c", recursive=True)),
            depends=sorted(glob("csrc/**/*.h", recursive=True)),
            include_dirs=["csrc"],
            extra_compile_args=[*language, *libuv_flags("--cflags"), *flags],
            extra_link_args=[*flags, *libuv_flags("--libs")],
        )
    ]
)
