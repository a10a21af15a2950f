"""The suites that `make compat` runs, and how each is fetched and installed."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
BY_NAME = "asserts that the loop's class is in the asyncio package"


@dataclass(frozen=True)
class Suite:
    name: str
    tests: tuple[str, ...]
    options: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    debian_release: str | None = None  # where to get the source, if the sdist lacks the tests
    local: bool = False  # the tests are ours, in this directory
    # Tests that pass only on asyncio, and why. docs/compatibility.md lists them too.
    exceptions: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def requirements(self) -> Path:
        return HERE / "requirements" / f"{self.name}.txt"

    @property
    def version(self) -> str:
        lines = self.requirements.read_text().splitlines()
        return dict(line.split("==") for line in lines if "==" in line)[self.name]


SUITES = {
    suite.name: suite
    for suite in (
        Suite(
            "aiohttp",
            ("tests",),
            ("--ignore-glob=*test_benchmarks*", "--ignore=tests/autobahn", "-mnot dev_mode"),
        ),
        Suite("anyio", ("tests",), ("-mnot network", "-knot uvloop and not trio")),
        Suite(
            "uvicorn",
            ("tests",),
            ("--ignore=tests/benchmarks",),
            exceptions={
                "tests/test_auto_detection.py::test_loop_auto": BY_NAME,
                "tests/test_auto_detection.py::test_loop_auto_fallback[blocked1-asyncio]": BY_NAME,
                "tests/test_config.py::test_get_loop_factory[asyncio-_UnixSelectorEventLoop]": (
                    "its id holds the class's name, so it runs as [asyncio-Loop]"
                ),
            },
        ),
        Suite(
            "websockets",
            ("tests/asyncio", "tests/legacy"),
            environment={"WEBSOCKETS_TESTS_TIMEOUT_FACTOR": "30"},
            debian_release="trixie",
        ),
        Suite("clients", (".",), local=True),
    )
}


def install(suite: Suite, home: Path) -> Path:
    """Return an interpreter that has the suite's pinned requirements."""
    python, stamp = home / "env/bin/python", home / "env/installed.txt"
    wanted = f"{sys.version}\n{suite.requirements.read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", home / "env"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", suite.requirements], check=True)
        stamp.write_text(wanted)
    return python


def download_from_debian(suite: Suite, into: Path) -> None:
    """Get the upstream archive with a private apt state, which leaves the system's alone."""
    (into / "lists/partial").mkdir(parents=True)
    (into / "sources.list").write_text(
        "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
        f"http://deb.debian.org/debian {suite.debian_release} main\n"
    )
    settings = {
        "Dir::Etc::SourceList": into / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": into / "lists",
        "Dir::Cache": into,
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "source", "--tar-only", f"python-{suite.name}"], check=True, cwd=into)


def fetch(suite: Suite, home: Path, python: Path) -> Path:
    """Return the directory to run the suite's tests in."""
    if suite.local:
        return HERE / suite.name
    # Keeps pytest from looking further up for settings, and finding this project's.
    (home / "pytest.ini").touch()
    source = home / f"{suite.name}-{suite.version}"
    if source.exists():
        return source
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        if suite.debian_release:
            download_from_debian(suite, Path(scratch))
        else:
            pip = [python, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch]
            pin = f"{suite.name}=={suite.version}"
            subprocess.run([*pip, "--no-binary", suite.name, pin], check=True)
        archives = list(Path(scratch).glob(f"*{suite.version}*.tar.gz"))
        if not archives:
            sys.exit(f"The source of {suite.name} {suite.version} is no longer on offer.")
        with tarfile.open(archives[0]) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in 3.11.4
            archive.extractall(scratch)
        unpacked = Path(scratch, source.name)
        # The installed wheel has the C extensions, and this copy would shadow it.
        shutil.rmtree(unpacked / suite.name, ignore_errors=True)
        return unpacked.rename(source)
