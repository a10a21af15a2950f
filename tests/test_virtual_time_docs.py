"""The examples in docs/virtual-time.md."""

import pytest
from support import code_blocks


@pytest.mark.parametrize("code", code_blocks("docs/virtual-time.md"), ids=lambda _: "example")
def test_example(code, tmp_path):
    path = tmp_path / "example.py"  # tracebacks need a file to quote
    path.write_text(code)
    exec(compile(code, path, "exec"), {"__name__": "__main__"})
