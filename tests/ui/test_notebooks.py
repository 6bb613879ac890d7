"""The notebooks run from top to bottom, and their saved outputs are what they print today."""

import re
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient", reason="nbclient is not installed")
nbformat = pytest.importorskip("nbformat")

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))


def shown(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    texts = [each.get("text") or each.data.get("text/html") or each.data["text/plain"] for each in outputs]
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME", "".join(texts)).splitlines()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_what_was_saved(path, tmp_path, monkeypatch):
    from tests.ui.lab import jupyter_environment

    for name, value in jupyter_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    notebook = nbformat.read(path, as_version=4)
    saved = shown(notebook)
    assert saved and shown(nbclient.execute(notebook, cwd=tmp_path)) == saved
