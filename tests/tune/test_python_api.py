"""Ray Tune's own spaces, callbacks and trainables; a worker's death; a search that resumes."""

import json

import pytest
import yaml

import mi_ray
from mi_ray.tune.startup import embedded_ray
from tests.small_sweeps import TINY, records, wait_for

pytestmark = [pytest.mark.processes, pytest.mark.xdist_group("api")]

LIMIT = 15  # seconds, for trials that take less than one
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
MISHAPS = """
import os, shutil, time
from pathlib import Path

def in_turn(features):
    marks = Path(__file__).with_name("turns")
    with marks.open("a") as file:
        file.write("x")
    turn = len(marks.read_text())
    if turn == 1:
        shutil.rmtree(Path(__file__).with_name("cache") / "images")
    while turn == 2:
        time.sleep(1)
    if turn == 3:
        raise ValueError("no luck")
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


def test_a_lost_cache_a_hang_and_an_error_cost_only_their_own_trials_as_mlflow_shows(
    tune, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MI_RAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    from mlflow import MlflowClient
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    class Stalling(MLflowLoggerCallback):
        def log_trial_start(self, trial):
            wait_for(lambda: len(records("out")) == 4)  # which would never be, if the sweep waited for this
            super().log_trial_start(trial)

    (tmp_path / "mishaps.py").write_text(MISHAPS)
    store = (tmp_path / "mlruns").as_uri()
    sweep = mi_ray.Sweep(base=TINY | {"measure.custom": "mishaps:in_turn"}, seeds=4)
    table = sweep.run("out", callbacks=[Stalling(store, experiment_name="mine")], time_limit=LIMIT)
    assert sorted(table["status"]) == ["done", "done", "failed", "failed"]
    errors = " ".join(table["error"].dropna())
    assert f"time limit of {LIMIT} s, at mishaps.py" in errors and "no luck" in errors

    client = MlflowClient(store)
    runs = client.search_runs([client.get_experiment_by_name("mine").experiment_id], order_by=["start_time"])
    latest = {run.data.params["job"]: run for run in runs}  # one that met the lost cache has two
    for trial in table.itertuples():
        run = latest[trial.trial_id]
        assert run.info.status == {"done": "FINISHED", "failed": "FAILED"}[trial.status]
        assert run.data.params["seed"] == str(trial.seed)
        if trial.status == "done":
            assert run.data.metrics["accuracy"] == pytest.approx(trial.accuracy)
            assert len(client.get_metric_history(run.info.run_id, "train/loss")) == trial.train_steps
            assert not any(name.startswith("config/") for name in run.data.metrics)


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
