import pandas as pd
import pytest

from mi_ray import Sweep
from mi_ray.analysis.page import PageSection
from mi_ray.methods.configs import METHODS
from tests import sample_files


@pytest.mark.slow
def test_the_published_recipes_run_and_the_report_has_their_accuracies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mi_ray.analysis.reports.recipes.curves", lambda _: PageSection("", []))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    sample_files.write_cifar10(tmp_path / "data/cifar10", per_class=20)
    cut = {
        "encoder": {"name": "small_cnn_narrow", "stem": None},
        "train": {"epochs": 1, "batch_size": 16},
        "data": {"size": 16, "limit": 20},
        "measure.only": "probe,mi_class",
        "critic": {"steps": 1, "batch_size": 8},
    }
    table = Sweep.load("recipes").run("out", preset="paper", set=cut, seeds=1, ray=False).set_index("arm")
    assert set(table["status"]) == {"done"} and list(table.index.dropna()) == list(METHODS)
    keys = [
        "train.optimizer",
        "train.lr",
        "train.lars_trust",
        "views.2.solarize_probability",
        "method.head_hidden",
    ]
    assert list(table.loc["byol", keys]) == ["lars", 1.0, 0.02, 0.2, 4096]
    shown = pd.read_csv("out/tables/methods.csv", dtype=str).set_index("setting")
    assert shown.loc["moco", "published on CIFAR-10 (%)"] == "92.94"
    assert {"untrained", "pixels"} <= set(shown.index)
    assert "cannot be held against them" in (tmp_path / "out/report.html").read_text()
