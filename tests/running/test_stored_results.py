"""Commands read the stored trials, and a custom metric keeps a column of its own."""

import io
import json
import zipfile

import pandas as pd
import pytest

from mi_ray import Sweep
from tests.made_up_trials import make_up
from tests.small_sweeps import TINY

RATES = {"train.lr": [0.001, 0.003, 0.01, 0.03]}
NAMES = [
    "error",
    "train_loss",
    "accuracy",
    "recall@0.5",
    "n_dead",
    "control",
    "val_gap",
    "x_low",
    "time",
    "epoch",
]


def test_an_old_table_is_passed_over(tmp_path, monkeypatch, cli):
    make_up(monkeypatch, lambda config: {"accuracy": config["train.lr"], "rankme": config["train.lr"] ** 2})
    Sweep("rates", TINY, RATES).run(out := tmp_path / "out", ray=False)
    pd.read_csv(out / "results.csv", dtype=str).head(3).to_csv(out / "results.csv", index=False)

    assert json.loads(cli("correlate", out, "--json")[1])[0]["n"] == 4
    _, shown, warned = cli("correlate", out / "results.csv", "--json")
    assert json.loads(shown)[0]["n"] == 3 and "stored trials have 4" in warned
    cli("export", out, "--out", tmp_path / "out.zip")
    assert len(pd.read_csv(io.BytesIO(zipfile.ZipFile(tmp_path / "out.zip").read("results.csv")))) == 4


@pytest.mark.slow
def test_every_custom_metric_is_kept_and_ranked(tmp_path, monkeypatch, cli, no_figures):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clashing.py").write_text(
        f"def names(features):\n    return dict.fromkeys({NAMES}, 100 + float(features.std()))\n"
    )
    base = TINY | {"measure.custom": "clashing:names", "data.n_train": 32, "data": {"size": 16}}
    base |= {"data.n_val": 32, "data.n_test": 32}
    table = Sweep("names", base, {"train.lr": RATES["train.lr"][:3]}).run("out", ray=False)

    own = [name for name in table.select_dtypes("float") if table[name].between(100, 110).all()]
    assert sorted(name.removeprefix("custom_") for name in own) == sorted(NAMES)
    assert table["error"].isna().all() and not table["control"].any()
    assert table["accuracy"].max() <= 1 and table["train_loss"].max() < 10
    for source in ("out", "out/results.csv"):
        ranked = json.loads(cli("correlate", source, "--target", "uniformity", "--json")[1])
        assert {row["metric"] for row in ranked if row["rank"]} >= set(own)
