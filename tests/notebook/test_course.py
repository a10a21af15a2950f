"""The notebooks and the manual's examples, which assert their own claims, in a real kernel."""

import pytest
from support import ROOT, code_blocks

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def test_the_course_has_seven_lessons():
    assert [path.name[0] for path in LESSONS] == list("1234567")


@pytest.mark.timeout(300)
@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson(path, jupyter_environment, new_kernel_config, monkeypatch):
    if "matplotlib" in path.read_text():
        pytest.importorskip("matplotlib")
    for name, value in jupyter_environment.items():
        monkeypatch.setenv(name, value)
    lesson = nbformat.read(path, as_version=4)
    client = nbclient.NotebookClient(
        lesson,
        config=new_kernel_config(),
        shutdown_kernel="immediate",
        resources={"metadata": {"path": path.parent}},
    )
    client.execute()
    outputs = [output for cell in lesson.cells for output in cell.get("outputs", ())]
    assert any("text/html" in output.get("data", ()) for output in outputs)
    errors = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert "Traceback" not in errors
    assert "Warning" not in errors


def test_the_manuals_examples(kernel, tmp_path):
    kernel.run(f"%cd {tmp_path}")
    shown = [data for cell in code_blocks("docs/jupyter.md") for data in kernel.run(cell).shown]
    assert len(shown) == 5
    assert all("text/html" in data for data in shown)
    assert "data-pyloop-trace" in (tmp_path / "trace.html").read_text()
