"""Makes one virtual environment for each Python version, with the newest release of each peer."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from . import loops, tools

DIRECTORY = Path(os.environ.get("BENCH_ENVS", tools.ROOT / "build"))
FAILURES = "install-failures.json"
DESCRIBE = """
import importlib.metadata, json, platform, ssl
versions = {found.name.lower(): found.version for found in importlib.metadata.distributions()}
versions["python"] = platform.python_version()
versions["openssl"] = ssl.OPENSSL_VERSION.split()[1]
versions["libc"] = " ".join(platform.libc_ver())
print(json.dumps(versions))
"""


def python_of(directory: Path, version: str) -> Path:
    return directory.absolute() / f"bench-{version}" / "bin" / "python"


def versions_in(python: Path) -> dict[str, str]:
    return json.loads(subprocess.check_output([python, "-I", "-c", DESCRIBE]))


def why_missing(python: Path, package: str) -> str:
    record = python.parent.parent / FAILURES
    failures = json.loads(record.read_text()) if record.exists() else {}
    return failures.get(package, f"{package} is not installed")


def _base_interpreter(directory: Path, version: str) -> str:
    """The interpreter that is named in the environment, on the PATH, or else from conda-forge."""
    variable = f"BENCH_PYTHON_{version.replace('.', '_')}"
    if chosen := os.environ.get(variable):
        return chosen
    found = shutil.which(f"python{version}")
    if (
        found
        and not subprocess.run([found, "-c", "import ensurepip"], capture_output=True).returncode
    ):
        return found
    prefix = directory / f"python-{version}"
    if not prefix.exists():
        if not shutil.which("micromamba"):
            sys.exit(f"Python {version} is missing. Install it or micromamba, or set {variable}.")
        create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, f"python={version}"], check=True)
    return str(prefix / "bin" / "python")


def prepare(directory: Path, version: str) -> None:
    python = python_of(directory, version)
    home = python.parent.parent
    if not python.exists():
        base = _base_interpreter(directory.absolute(), version)
        subprocess.run([base, "-m", "venv", home], check=True)
    install = [python, "-m", "pip", "install", "--quiet"]
    project = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())
    needs = project["build-system"]["requires"] + project["project"]["dependencies"]
    pinned = Path(__file__).with_name("requirements.txt")
    subprocess.run([*install, "-r", pinned, *needs], check=True)

    failures = {}
    peers = [loops.LOOPS[name] for name in loops.PEERS if loops.exists_for(name, version)]
    for package in sorted({package for peer in peers for package in peer.packages}):
        command = [*install, "--upgrade", "--only-binary", ":all:", package]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            libc = " ".join(platform.libc_ver())
            failures[package] = f"pip found no wheel of {package} to install here ({libc})"
            print(f"{package} did not install on {version}:\n{result.stderr}", file=sys.stderr)
    (home / FAILURES).write_text(json.dumps(failures))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.environments", description=__doc__)
    parser.add_argument("versions", nargs="+", metavar="VERSION", help="such as 3.14")
    parser.add_argument("--envs", type=Path, default=DIRECTORY, metavar="DIRECTORY")
    options = parser.parse_args()
    for version in options.versions:
        prepare(options.envs, version)


if __name__ == "__main__":
    main()
