"""Training logs and spreadsheets, as `correlate` and `effects` take them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from mi_ray import effects
from mi_ray.analysis import rank_metrics, summarize


def log(seed=0):
    rng, epoch = np.random.default_rng(seed), np.arange(12)
    loss = 2 * 0.85**epoch + rng.normal(0, 0.08, 12)
    accuracy = np.sort(0.9 - 0.3 * loss + rng.normal(0, 0.02, 12))
    return pd.DataFrame(
        {"epoch": epoch, "step": 50 * epoch + 49, "train_loss_step": loss, "val_acc": accuracy}
    )


def split(frame):
    halves = [frame.drop(columns="val_acc"), frame.drop(columns="train_loss_step")]
    return pd.concat(halves).sort_index(kind="stable")


def by_step(*runs):
    return pd.concat(map(split, runs)).sort_values("step", kind="stable")


ONE, TWO = log(), log(1)
OF_ONE = {
    "two rows": split(ONE),
    "three rows": pd.concat([split(ONE), pd.DataFrame({"step": ONE["step"], "lr": 0.9 ** ONE["epoch"]})]),
    "a counter of any name": split(ONE).drop(columns="epoch").rename(columns={"step": "n"}),
    "each line twice": pd.concat([ONE.assign(time=ONE["epoch"]), ONE.assign(time=ONE["epoch"] + 0.1)]),
    "blocks": pd.concat([ONE.drop(columns="val_acc"), ONE.drop(columns="train_loss_step")]),
    "a step for each call": split(ONE).assign(step=range(24), _runtime=np.arange(24) * 1.5),
    "a phase and a time": split(ONE).assign(
        phase=["train", "val"] * 12, at=[f"9:{n + 10}" for n in range(24)]
    ),
    "two losses an epoch": pd.concat(
        [
            ONE.drop(columns="train_loss_step"),
            *(ONE[["epoch"]].assign(train_loss_step=ONE["train_loss_step"] + side) for side in (-0.1, 0.1)),
        ]
    ),
}
OF_TWO = {
    "named runs": by_step(ONE.assign(run="a"), TWO.assign(run="b")),
    "seeds": by_step(ONE.assign(seed=1), TWO.assign(seed=2)),
    "a counter that starts again": pd.concat([split(ONE), split(TWO)]),
}


@pytest.mark.parametrize("name", OF_ONE | OF_TWO)
def test_the_rows_of_one_step_are_joined(name):
    whole = ONE if name in OF_ONE else pd.concat([ONE, TWO])
    ranking = rank_metrics((OF_ONE | OF_TWO)[name], "val_acc")
    best = ranking.table.iloc[0]
    assert (ranking.verdict.best, best["n"]) == ("train_loss_step", len(whole))
    assert best["pearson"] == pytest.approx(pearsonr(whole["train_loss_step"], whole["val_acc"])[0])


def test_rows_that_may_be_of_different_runs_are_not_joined():
    for frame in (by_step(ONE, TWO), split(ONE).assign(model=[f"m{n}" for n in range(24)])):
        ranking = rank_metrics(frame, "val_acc")
        assert ranking.verdict.best is None and "No row has both" in ranking.warnings[0]


def test_bookkeeping_gets_no_rank_unless_it_is_asked_for():
    epoch = ONE["epoch"]
    books = dict.fromkeys(
        ["_step", "trainer/global_step", "training_iteration", "time_total_s", "seed"], epoch
    )
    books |= {"_runtime": 31.5 * epoch, "t": 1.7e9 + epoch**2, "seen": 640 * epoch, "lr-Adam": 0.9**epoch}
    frame = ONE.assign(**books, run_id=3 * epoch, test_time_accuracy=TWO["train_loss_step"])
    ranking = rank_metrics(frame, "val_acc")
    for table in (ranking.table, summarize({"a": [ranking], "b": [ranking]}).table):
        assert set(table.dropna(subset="rank")["metric"]) == {"train_loss_step", "test_time_accuracy"}
    assert "'run_id'" in ranking.warnings[0] and "run_id" not in set(ranking.table["metric"])
    assert rank_metrics(frame, "val_acc", ["epoch"]).verdict.best == "epoch"


@pytest.mark.parametrize(
    "name", ["Epoch #", "env_steps", "checkpoint", "Relative Time (Process)", "t", "wall"]
)
def test_a_log_s_only_counter_gets_no_verdict(name):
    frame = ONE[["train_loss_step", "val_acc"]].assign(**{name: 31.2 * ONE["epoch"]})
    assert rank_metrics(frame, "val_acc").table.dropna(subset="rank")["metric"].tolist() == [
        "train_loss_step"
    ]


def test_an_unknown_column_that_counts_wins_with_a_warning():
    ranking = rank_metrics(ONE[["val_acc"]].assign(q=ONE["step"]), "val_acc")
    assert ranking.verdict.best == "q" and "same step on every row" in ranking.warnings[0]


def test_the_settings_of_a_table_of_models_are_ranked():
    settings = {
        "layers": range(1, 6),
        "batch": [32, 64, 128, 32, 64],
        "inference_time_ms": [3.1, 4.5, 4.4, 9.0, 7.2],
        "lr": [1, 3, 10, 30, 99],
        "epochs": [100, 200, 300, 800, 1600],
        "params": np.arange(5) * 5e8 + 1e9,
    }
    ranking = rank_metrics(pd.DataFrame({**settings, "accuracy": [61, 64, 70, 72, 71]}))
    assert ranking.table["rank"].count() == 6 and not ranking.warnings


@pytest.mark.parametrize("names", [["1.1", "1.10", "1.2"], ["resnet", "vit", "mixer"]])
def test_groups_that_look_like_numbers_or_were_merged_cells(names, tmp_path, cli):
    frame = pd.DataFrame(
        {"group": np.repeat(names, 3), "seed": [0, 1, 2] * 3, "accuracy": ONE["val_acc"][:9]}
    )
    if names[0] == "resnet":
        frame["group"] = frame["group"].mask(frame["group"].duplicated())
    frame["x"] = ["0.5", "0.50", "0.5", "0.50", "0.7", "0.7", "0.7", "1", "1"]
    frame.to_csv(tmp_path / "t.csv", index=False)
    _, out, err = cli("correlate", tmp_path / "t.csv", "--cluster", "group", "--json")
    best = json.loads(out)[0]
    assert (best["metric"], best["n"]) == ("x", 3) and "'group'" in err
    found = effects(tmp_path / "t.csv", "group", names[0], "accuracy")
    assert (found["setting"].tolist(), found["n"].tolist()) == (names[1:], [3, 3])
