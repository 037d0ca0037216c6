"""The `paper` presets of chapter 4, cut down, on small files in the real formats."""

import numpy as np
import pytest

from mi_ray import Sweep
from mi_ray.errors import InputError
from mi_ray.models.hub import Published
from tests.sample_files import write_cifar10, write_mnist

CUT = {"staircase.steps": 4, "staircase.bits": [1], "critic.width": 4, "critic.batch_size": 4}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    labels = np.arange(12) % 2
    vectors = np.random.default_rng(0).normal(labels[:, None] * 3, size=(12, 768)).astype(np.float16)
    np.savez(root / "text.npz", embeddings=vectors, labels=labels)
    return {"mnist": write_mnist(root / "m"), "cifar10": write_cifar10(root / "c"), "text": root / "text.npz"}


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data.images.classes": None, "data.sources": 2}, "10 classes carry at most 6.64"),
        ({"data.domain": "mixed", "data.images.classes": None}, "10 classes but data.text has 2"),
        ({"data.images": {"name": "noise", "n_train": 16, "classes": None}}, "labels of two classes"),
    ],
)
def test_what_the_data_cannot_carry_is_refused_before_any_trial(changes, cause, files, tmp_path):
    changes = changes | {"data.text": files["text"]}
    with pytest.raises(InputError, match=cause):
        Sweep.load("estimators").run(tmp_path, set=changes, grid={"arm": ["image"]}, dry_run=True)


def test_a_new_commit_of_the_text_model_makes_new_trials(files, tmp_path, monkeypatch):
    (tmp_path / "reviews.csv").write_text("text,label\n" + "good,1\nbad,0\n" * 3)

    def trial_id(text, commit):
        monkeypatch.setattr("mi_ray.planning.inputs.on_hub", lambda name: Published(tmp_path / commit, name))
        sweep = Sweep(base={"data": {"domain": "text", "text": text}}, trainable="estimator")
        return sweep.run(tmp_path / "out", dry_run=True)["trial_id"].item()

    assert trial_id(tmp_path / "reviews.csv", "old") != trial_id(tmp_path / "reviews.csv", "new")
    assert trial_id(files["text"], "old") == trial_id(files["text"], "new")
