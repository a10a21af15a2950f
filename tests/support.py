"""Helpers that several test modules use."""

import os
import re
import subprocess
import sys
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
