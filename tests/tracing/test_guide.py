"""The examples of docs/testing.md."""

import pytest
from support import code_blocks, python

PYTEST = "import pytest, sys; sys.exit(pytest.main())"
PLUGINS = "pytest_asyncio.plugin,pytest_pyloop"


@pytest.mark.parametrize("code", code_blocks("docs/testing.md"), ids=lambda code: "example")
def test_example(code, tmp_path):
    if "def test_" not in code:
        exec(code, {"__name__": "example"})
        return
    pytest.importorskip("pytest_asyncio")
    (tmp_path / "test_example.py").write_text(code)
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": PLUGINS}
    assert "1 passed" in python(PYTEST, tmp_path, env=env).stdout
