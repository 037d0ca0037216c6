import io
import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

PAPER = Path(__file__).parents[1] / "fixtures/lee2023"


@pytest.fixture
def results(tmp_path):
    """Two tasks in which class MI runs opposite ways, with a control and a failure that fit neither."""
    rng = np.random.default_rng(0)
    rows = [
        {"trial_id": f"t{level}-{seed}", "status": "done", "task": task, "control": False}
        | {"setting": f"s{level}", "seed": seed, "train.temperature": level / 10, "accuracy_low": 0.1}
        | {"accuracy": 0.5 + level / 20 + rng.normal() / 500, "mi_class_bits": sign * level}
        for (task, sign), level, seed in product([("color", 1), ("digit", -1)], range(1, 7), range(3))
    ]
    rows.append(rows[0] | {"control": True, "setting": "c", "accuracy": 0.0, "mi_class_bits": 50})
    rows.append(rows[0] | {"status": "failed", "task": None, "accuracy": None})
    pd.DataFrame(rows).to_csv(tmp_path / "results.csv", index=False)
    return tmp_path


def test_gives_the_recomputed_correlations_of_the_paper(cli):
    status, out, _ = cli("correlate", *sorted(PAPER.glob("table_a*.csv")), "--target", "accuracy", "--json")
    entries = json.loads(out)
    found = {(Path(e["table"]).stem[-2:], e["metric"]): e for e in entries if e["scope"] == "table"}
    expected = pd.read_csv(PAPER / "correlations.csv")
    assert status == 0 and len(expected) == 42
    for row in expected.itertuples():
        assert found[row.table, row.metric]["pearson"] == pytest.approx(row.recomputed_pearson, abs=1e-6)
        assert found[row.table, row.metric]["kendall"] == pytest.approx(row.recomputed_kendall, abs=1e-6)
    assert next(e for e in entries if e["scope"] == "summary")["metric"] == "mi_class"


def test_a_result_folder_is_split_by_task_and_clustered_by_setting(cli, results):
    entries = json.loads(cli("correlate", results, "--json")[1])
    assert [(e["task"], e["metric"], e["n"], e["n_rows"], e["kendall"]) for e in entries] == [
        ("color", "mi_class_bits", 6, 18, 1),
        ("digit", "mi_class_bits", 6, 18, -1),
    ]
    status, out, _ = cli("correlate", results)
    assert status == 0 and "train.temperature  100.0%" in out and "18 rows give 6 points" in out


def test_gaps_and_undefined_columns(cli, tmp_path):
    (tmp_path / "t.csv").write_text(
        "Acc,gaps,flat,empty,size\n1,2,5,,1M\n2,-,5,,2M\n3,6,5,,3M\n4,8,5,,4M\n5,inf,5,,5M\n"
    )
    _, out, err = cli("correlate", tmp_path / "t.csv", "--target", "acc", "--json")
    gaps, flat, empty = json.loads(out)
    assert (gaps["n"], gaps["pearson"]) == (3, pytest.approx(1))
    assert flat["pearson"] is None and flat["regret"] is None and "constant" in flat["reason"]
    assert empty["n"] == 0 and empty["kendall"] is None
    assert "'size' was left out" in err and "infinite" in err


def test_by_warns_that_table_5_4_mixes_two_kinds_of_encoder(cli):
    _, out, err = cli(
        "correlate", PAPER / "table_5_4.csv", "--by", "training_loss", "--metric", "bao", "--json"
    )
    (entry,) = json.loads(out)
    assert [(group["group"], group["n"]) for group in entry["groups"]] == [("simclr", 6), ("class", 6)]
    assert entry["disagrees"] is True and "disagree" in err


def test_formats_keep_names_as_text(cli, tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("accuracy,=a_<b>,g\n1,1,x\n2,3,x\n3,2,x\n4,4,x\n")
    rows = pd.read_csv(io.StringIO(cli("correlate", table, "--format", "csv", "--by", "g")[1]))
    assert list(rows["metric"]) == ["'=a_<b>"] * 2 and list(rows["pearson"]) == pytest.approx([0.8, 0.8])
    assert r"| =a\_&lt;b&gt; | 4 | +0.800" in cli("correlate", table, "--format", "markdown")[1]
    assert cli("correlate", table, "--out", tmp_path / "new/t.tex")[0] == 0
    assert r"=a\_\textless{}b\textgreater{} & 4 & +0.800" in (tmp_path / "new/t.tex").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.csv", "--target", "acuracy"], "Did you mean 'accuracy'"),
        (["t.csv", "--target", "dirty"], "holds 'OOM'"),
        (["t.csv", "--cluster", "nope"], "t.csv: Unknown column"),
        (["t.csv", "--out", "t.csv"], "overwrite"),
        (["t.csv", "--out", "t.doc"], "--format"),
        (["t.csv", "--json", "--format", "csv"], "Drop one"),
        (["t.csv", "./t.csv"], "twice"),
        (["."], "no results.csv"),
        (["gone.csv"], "no file gone.csv"),
    ],
)
def test_refusals(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("accuracy,x,dirty\n1,1,1\n2,3,OOM\n3,2,2\n")
    status, out, err = cli("correlate", *arguments)
    assert (status, out) == (2, "") and message in err


def test_a_sweep_with_no_finished_trial_is_refused(cli, results):
    pd.read_csv(results / "results.csv").tail(2).to_csv(results / "results.csv")
    status, _, err = cli("correlate", results)
    assert status == 2 and "No trained trial has finished" in err


@pytest.mark.parametrize(
    ("versions", "warned"), [([2] * 6, False), ([None] * 6, False), ([None, 2] * 3, True)]
)
def test_two_versions_of_a_measure_never_mix_in_silence(versions, warned, tmp_path, cli):
    table = pd.DataFrame(
        {"accuracy": range(6), "mi_class_bits": [1, 3, 2, 5, 4, 6], "mi_class_version": versions}
    )
    table.to_csv(tmp_path / "joined.csv", index=False)
    status, _, error = cli("correlate", tmp_path / "joined.csv", "--target", "accuracy")
    assert status == 0 and ("mix versions of mi_class_bits" in error) == warned
