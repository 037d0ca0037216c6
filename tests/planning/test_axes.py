"""Tune's own spaces, conditional ones, and what a search makes of them."""

import numpy as np
import pytest
from ray import tune

from mi_ray import InputError, Sweep
from tests.made_up_trials import make_up
from tests.small_sweeps import TINY

CONDITIONAL = {
    "train": {
        "choice": [
            {"optimizer": "sgd", "lr": {"loguniform": [0.1, 1]}},
            {"optimizer": "adamw", "lr": {"loguniform": [1e-4, 1e-3]}, "warmup": {"choice": [0.1, 0.2]}},
        ]
    }
}


def peak(config):
    return dict.fromkeys(["accuracy", "val_accuracy"], 1 / (1 + config["train.lr"]))


@pytest.mark.parametrize(
    ("key", "domain"),
    [
        ("augment.jitter", tune.quniform(0.2, 0.6, 0.1)),
        ("train.lr", tune.qloguniform(0.01, 0.04, 0.01)),
        ("train.batch_size", tune.qrandint(10, 40, 8)),
        ("train.batch_size", tune.qrandint(4, 8)),
        ("train.batch_size", tune.randint(4, 8)),
        ("train.batch_size", tune.lograndint(2, 8)),
        ("train.batch_size", tune.qlograndint(8, 32, 8)),
    ],
)
def test_a_range_gives_the_values_that_tune_gives(tmp_path, key, domain):
    table = Sweep("s", TINY, sample={key: domain}, samples=60).run(tmp_path, dry_run=True)
    assert set(table[key]) == set(np.round(domain.sample(size=2000, random_state=0), 9))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"samples": 8}, {"search": {"trials": 8}}])
def test_conditional_and_derived_spaces_run_resume_and_round_trip(tmp_path, monkeypatch, keys):
    ran = make_up(monkeypatch, peak)
    derived = {
        "augment.jitter": tune.sample_from(lambda config: 2 * config["augment.crop_scale"]),
        "augment.crop_scale": tune.sample_from(
            lambda spec: spec.config.train.lr / 2 + np.random.uniform(0, 0.1)
        ),
        "critic.batch_size": {"loguniform": [16, 256]},
    }
    sweep = Sweep("s", TINY, sample=CONDITIONAL | derived, **keys)
    table = sweep.run(tmp_path, ray=False)
    is_sgd = table["train.optimizer"] == "sgd"
    assert len(table) == 8 and 0 < is_sgd.sum() < 8 and (is_sgd == (table["train.lr"] >= 0.1)).all()
    assert (is_sgd == (table["train.warmup"] == 0.05)).all() and table["critic.batch_size"].nunique() > 4
    assert table["augment.jitter"].tolist() == (2 * table["augment.crop_scale"]).tolist()
    assert (table["augment.crop_scale"] - table["train.lr"] / 2).between(0, 0.1).all()
    for again in (sweep, Sweep.load(tmp_path / "sweep.yaml")):
        assert again.run(tmp_path, ray=False)["trial_id"].tolist() == table["trial_id"].tolist()
    assert len(ran) == 8


def test_a_grid_within_a_grid(tmp_path):
    grid = {"train": [{"optimizer": "sgd", "lr": {"grid_search": [0.1, 1]}}, {"optimizer": "adamw"}]}
    assert Sweep("s", TINY, grid).run(tmp_path, dry_run=True)["train.lr"].tolist() == [0.1, 1, 0.005]


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ({"train.lr": tune.randn()}, "bounded spaces"),
        ({"train.lr": tune.sample_from(lambda config: config["width"])}, "train.lr: its sample_from raised"),
        ({"train.lr": {"quniform": [0.1, 1]}}, "three numbers"),
        ({"train.epochs": {"uniform": [1.1, 1.9]}}, "takes whole numbers"),
    ],
)
def test_a_bad_axis_is_refused(tmp_path, axis, message):
    with pytest.raises(InputError, match=message):
        Sweep("s", TINY, sample=axis, search={}).run(tmp_path, dry_run=True)


@pytest.mark.slow
def test_a_search_names_a_tie_and_its_best_file_does_not_outlive_it(tmp_path, monkeypatch):
    make_up(monkeypatch, lambda config: {"accuracy": config["train.lr"], "val_accuracy": 0.5}, figures=True)
    Sweep("s", TINY, {"train.lr": [0.1, 0.2]}, search={}).run(tmp_path, ray=False)
    assert "2 tie on validation" in (tmp_path / "report.html").read_text()
    assert "earliest of 2 that tie" in (tmp_path / "best.yaml").read_text()
    make_up(monkeypatch, peak)
    Sweep("s", TINY).run(tmp_path, ray=False)
    assert not (tmp_path / "best.yaml").exists()


def test_a_metric_without_a_direction_is_maximised_with_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "undirected.py").write_text("def error(features):\n    return 0.0\n")
    sweep = Sweep(
        "s", TINY | {"measure.custom": "undirected:error"}, {"train.lr": [1, 2]}, search={"metric": "error"}
    )
    sweep.run(dry_run=True, set={"search.mode": "min"})
    assert not caplog.text
    sweep.run(dry_run=True)
    assert "search.mode" in caplog.text
