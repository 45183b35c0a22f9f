"""The notebooks run in a Jupyter kernel."""

import os

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

from tests.sources import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_is_stored_bare_and_runs_to_pictures(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)

    config = Config(KernelManager={"transport": "ipc" if os.name == "posix" else "tcp"})
    NotebookClient(notebook, timeout=300, config=config).execute()
    shown = [output.data for cell in code for output in cell.outputs if "data" in output]
    assert shown
    assert [data["text/plain"] for data in shown if "image/png" not in data] == []
