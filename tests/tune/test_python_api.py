"""Ray Tune's own spaces, callbacks and trainables; a worker's death; a search that resumes."""

import json

import pytest
import yaml

import mi_ray
from mi_ray.tune.startup import embedded_ray
from tests.small_sweeps import TINY, records

pytestmark = [pytest.mark.processes, pytest.mark.xdist_group("api")]

CRASH = """
import os
from pathlib import Path

def once(features):
    mark = Path(__file__).with_name("crashed")
    if not mark.exists():
        mark.touch()
        os._exit(1)
    return 1.0
"""
NOTEBOOK = """
import mi_ray
OFFSET = 5

class Mine(mi_ray.Method):
    def __init__(self, backbone, width, level=0.0):
        super().__init__()
        self.backbone, self.level = backbone, level

    def forward(self, views, labels):
        return 0 * self.backbone(views[0]).sum() + self.level + OFFSET
"""


@pytest.fixture(scope="module")
def tune():
    with embedded_ray(num_cpus=1, num_gpus=0):
        from ray import tune

        yield tune


def test_tune_spaces_callbacks_and_a_dead_worker(tune, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crash.py").write_text(CRASH)
    logged, curves = [], {}

    class Logger(tune.logger.LoggerCallback):
        def log_trial_result(self, iteration, trial, result):
            if "train/loss" in result:
                curves.setdefault(trial.config["job"].id, {})[result["timesteps_total"]] = result[
                    "train/loss"
                ]
            if "accuracy" in result:
                logged.append((trial.config["train.temperature"], result["accuracy"]))

    space = {"train.temperature": tune.grid_search([0.1, 0.5]), "train.lr": tune.loguniform(1e-3, 1e-2)}
    sweep = mi_ray.Sweep("mine", base=TINY | space | {"measure.custom": "crash:once"}, samples=1)
    table = sweep.run(callbacks=[Logger()])
    assert (tmp_path / "crashed").exists() and list(table["status"]) == ["done", "done"]
    assert table["train.lr"].between(1e-3, 1e-2).all()
    assert sorted(set(logged)) == sorted(zip(table["train.temperature"], table["accuracy"], strict=True))
    for name, content in records(tmp_path / "results/mine").items():
        stored = json.loads(content)["curves"]["train"]
        assert curves[name.removesuffix(".json")] == dict(zip(stored["step"], stored["loss"], strict=True))


def test_a_method_from_a_notebook_reaches_the_workers(tune, tmp_path):
    exec(NOTEBOOK, cell := {"__name__": "__main__"})
    table = mi_ray.Sweep(base=TINY | {"method.name": cell["Mine"], "method.level": 2}).run(tmp_path)
    assert list(table["train_loss"]) == [7]


def test_a_search_stops_weak_trials_and_resumes(tune, tmp_path):
    sweep = mi_ray.Sweep(
        "find",
        base=TINY | {"train.epochs": 4, "train.pairing": "class:color"},
        sample={"train.lr": {"loguniform": [1e-6, 3e-2]}},
        search={"trials": 4},
    )
    first = sweep.run(tmp_path)
    stored = records(tmp_path)
    table = sweep.run(tmp_path, set={"search.trials": 8})
    assert len(table) == 8 and table["train.lr"].nunique() == 8
    assert (
        list(table["trial_id"][:4]) == list(first["trial_id"]) and stored.items() <= records(tmp_path).items()
    )
    assert set(table["status"]) == {"done", "stopped"}
    assert table.loc[table["status"] == "stopped", "accuracy"].isna().all()

    winner = table.loc[table["val_accuracy"].idxmax()]
    assert yaml.safe_load((tmp_path / "best.yaml").read_text())["base"]["train.lr"] == winner["train.lr"]
    again = mi_ray.Sweep.load(tmp_path / "best.yaml").run(tmp_path / "again", ray=False, gpus_per_trial=0)
    assert list(again.loc[0, ["trial_id", "accuracy"]]) == list(winner[["trial_id", "accuracy"]])


def test_a_user_s_own_trainable_gets_our_report(tune, tmp_path):
    def trainable(config):
        if config["width"] == 4:
            raise ValueError("too wide")
        return {"accuracy": config["width"] / 10 + config["seed"] / 100, "rankme": 2.0 * config["width"]}

    space = {"width": tune.grid_search([1, 2, 3, 4]), "seed": tune.grid_search([0, 1])}
    grid = tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(tmp_path / "tune"), verbose=0),
    ).fit()
    table = mi_ray.report_results(grid, tmp_path / "out")
    assert table["status"].value_counts().to_dict() == {"done": 6, "failed": 2}
    page = (tmp_path / "out/report.html").read_text()
    assert "setting by probe accuracy is width=3" in page and "too wide" in page and "RankMe" in page
