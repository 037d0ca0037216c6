"""The `paper` presets of chapter 4, cut down, on small files in the real formats."""

import numpy as np
import pytest

from mi_ray import Sweep
from mi_ray.errors import InputError
from tests.sample_files import write_cifar10, write_mnist

CUT = {"staircase.steps": 4, "staircase.bits": [1], "critic.width": 4, "critic.batch_size": 4}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    labels = np.arange(12) % 2
    vectors = np.random.default_rng(0).normal(labels[:, None] * 3, size=(12, 768)).astype(np.float16)
    np.savez(root / "text.npz", embeddings=vectors, labels=labels)
    return {"mnist": write_mnist(root / "m"), "cifar10": write_cifar10(root / "c"), "text": root / "text.npz"}


@pytest.mark.parametrize(
    ("name", "changes", "grid", "dimensions"),
    [
        ("estimators", {}, {"critic.name": ["joint"], "arm": ["image", "mixed"]}, [4096, 7680]),
        ("estimator_factors", {}, {"arm": ["nuisance"], "data.nuisance": [0, 1]}, [4096, 4096]),
        ("representations", {"through": "irevnet"}, {"arm": ["flows-text"]}, [7680]),
        (
            "representations",
            {"encoder.name": "small_cnn", "classifier": {"steps": 1, "batch_size": 2}, "data.side": 16},
            {"arm": ["layers"], "encoder.layer": ["blocks.1", "blocks.3"]},
            [512, 256],
        ),
    ],
)
def test_paper_presets_run_and_report(name, changes, grid, dimensions, files, tmp_path, caplog):
    paths = {key: str(path) for key, path in files.items() if (name, key) != ("estimators", "cifar10")}
    grid = grid | {"estimator": ["smile-5"]}
    table = Sweep.load(name).run(
        tmp_path, preset="paper", set=CUT | paths | changes, grid=grid, seeds=1, ray=False
    )
    assert table["status"].eq("done").all() and table["mi_bits"].notna().all()
    assert table["dimension"].tolist() == dimensions
    assert "could not be made" not in caplog.text and list((tmp_path / "figures").glob("*.png"))


@pytest.mark.parametrize("name", ["estimators", "estimator_factors", "representations"])
def test_paper_presets_refuse_without_their_data(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="mnist"):
        Sweep.load(name).run(
            tmp_path / "out", preset="paper", grid={"estimator": ["nwj"]}, seeds=1, ray=False
        )


def test_text_joins_when_a_file_is_given(files, tmp_path):
    sweep, few = (
        Sweep.load("estimators"),
        {"grid": {"estimator": ["nwj", "ksg"]}, "seeds": 1, "dry_run": True},
    )
    without = sweep.run(tmp_path, **few)
    assert set(without["arm"]) == {"gaussian", "image"}
    assert without[without["estimator"] == "ksg"]["critic.name"].tolist() == ["none"] * 2
    assert {"text", "mixed"} < set(sweep.run(tmp_path, set={"text": str(files["text"])}, **few)["arm"])
