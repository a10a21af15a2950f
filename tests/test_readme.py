"""The README's examples run."""

import pytest
from support import code_blocks, python


@pytest.mark.parametrize("code", code_blocks("README.md"), ids=lambda code: code.split()[1])
def test_example(code, tmp_path):
    assert "assert" in code
    (tmp_path / "example.py").write_text(code)
    python(tmp_path / "example.py")
