"""Every sweep's smoke preset, and chapter 5's `paper` presets with their sizes cut."""

import re

import pytest
import torch
from matplotlib.figure import Figure

from mi_ray import InputError, Sweep
from mi_ray.config.catalog import built_in_sweeps
from mi_ray.models.small_cnn import SmallCNN
from tests import sample_files

pytestmark = pytest.mark.slow
CHAPTER_5 = [
    "infomin",
    "batch_size",
    "temperature",
    "augmentation",
    "negatives",
    "losses",
    "pretrained",
    "search",
]
CUT = {
    "train.epochs": 1,
    "train.batch_size": 32,
    "encoder.name": "small_cnn_narrow",
    "data": {"n_train": 128, "n_val": 128, "n_test": 128, "size": 16, "limit": 128},
    "critic": {"steps": 2, "batch_size": 32, "hidden": 8, "dim": 4},
    "measure": {"only": "probe,mi_class,uniformity", "view_images": 8, "tasks": "main"},
}


@pytest.fixture(autouse=True)
def small_figures(monkeypatch):
    """Figures are built, and the first of each report is drawn; drawing them all would take minutes."""
    save, drawn = Figure.savefig, []

    def first_only(figure, file, **options):
        if not drawn or drawn[0] is figure:
            drawn.append(figure)
            save(figure, file, **options | {"dpi": 30})

    monkeypatch.setattr(Figure, "savefig", first_only)


@pytest.fixture(scope="module")
def public_data(tmp_path_factory):
    """The folder `data/`, as the presets expect it, in the sets' real formats."""
    root = tmp_path_factory.mktemp("paper")
    sample_files.write_mnist(root / "data/mnist")
    sample_files.write_cifar10(root / "data/cifar10", per_class=20)
    sample_files.write_cifar100(root / "data/cifar100", per_class=10)
    sample_files.write_pacs(root / "data/PACS")
    for name in ("imagenet", "imagenet100"):
        sample_files.write_imagenet(root / "data" / name, per_class=20, side=20 + len(name))
    return root


def check(table, out):
    assert set(table["status"]) == {"done"}, table["error"].dropna().tolist()
    page = (out / "report.html").read_text()
    assert "could not be made" not in page and not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", page))
    assert {path.suffix for path in (out / "figures").iterdir()} == {".png", ".pdf"}
    return page


@pytest.mark.parametrize("name", built_in_sweeps())
def test_smoke(name, tmp_path):
    sweep = Sweep.load(name)
    assert sweep.preset_names() == {"smoke", "laptop", "paper"}
    page = check(sweep.run(tmp_path, preset="smoke", ray=False), tmp_path)
    assert "its numbers mean nothing" in page and 'class="verdict supported"' not in page


@pytest.mark.parametrize("name", CHAPTER_5)
def test_paper_refuses_without_its_data_and_runs_with_it(name, public_data, tmp_path, monkeypatch):
    changes, grid = dict(CUT), {}
    if name == "batch_size":
        grid = {"train.batch_size": [2, 8]}
    elif name == "search":
        changes["search.trials"] = 2
    elif name == "pretrained":
        grid = {"encoder.weights": [tmp_path / f"{index}.pt" for index in range(3)]}
        for path in grid["encoder.weights"]:
            torch.save(SmallCNN(0.5).state_dict(), path)
        del changes["train.epochs"]
    sweep, out = Sweep.load(name), tmp_path / "out"
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="data/"):
        sweep.run(out, preset="paper", set=changes, grid=grid)
    monkeypatch.chdir(public_data)
    page = check(sweep.run(out, preset="paper", set=changes, grid=grid, seeds=1, ray=False), out)
    assert "Stand-in data" not in page


@pytest.mark.parametrize("name", CHAPTER_5)
def test_any_sweep_takes_other_images(name, tmp_path):
    sample_files.write_class_folders(tmp_path / "photos", per_class=30)
    changes = {"data.name": "images", "data.path": tmp_path / "photos", "critic.steps": 2, "data.size": 16}
    table = Sweep.load(name).run(tmp_path / "out", preset="smoke", set=changes, ray=False)
    check(table, tmp_path / "out")
    assert set(table["task"]) == {"label"} and set(table["n_classes"]) == {2}
