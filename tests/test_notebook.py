"""The example notebook runs as it is opened, in a real kernel."""

from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "examples/images_to_table.ipynb"


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_it_is_stored_without_outputs():
    cells = code_cells(nbformat.read(NOTEBOOK, 4))
    assert cells and not any(cell.outputs or cell.execution_count for cell in cells)


@pytest.mark.slow
def test_it_goes_from_images_to_a_table(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOK, 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    runs = pd.read_csv(tmp_path / "results/pairs/results.csv")
    means = runs.groupby("arm")["knn_accuracy"].mean()
    table = pd.read_csv(tmp_path / "paper/effects.csv", index_col="setting")
    assert table["difference"].to_dict() == pytest.approx((means.drop("base") - means["base"]).to_dict())
    assert 0.5 < means["base"] < means["with labels"]  # chance is 0.1

    figure, latex = (cell.outputs[0] for cell in code_cells(notebook)[-2:])
    assert "image/png" in figure.data
    assert r"\toprule" in latex.text and "no crop" in latex.text
