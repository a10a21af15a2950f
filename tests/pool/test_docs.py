"""The examples of docs/io.md."""

import pytest
from support import code_blocks, python


@pytest.mark.parametrize("code", code_blocks("docs/io.md"), ids=lambda code: str(len(code)))
def test_example(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert python(code, env={"PYTHONWARNINGS": "error"}).stderr == ""
