from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mi_ray.analysis.stats.columns import measure_columns
from mi_ray.analysis.stats.ranking import rank_metrics
from mi_ray.analysis.stats.summary import summarize

PAPER = Path(__file__).parents[2] / "fixtures/lee2023"


def noisy_copies(n, **noise):
    rng = np.random.default_rng(0)
    y = rng.normal(size=n)
    return pd.DataFrame(
        {"accuracy": y} | {name: y + size * rng.normal(size=n) for name, size in noise.items()}
    )


def test_a_clear_lead_is_told_from_a_tie_and_accuracies_stand_aside():
    clear = rank_metrics(noisy_copies(60, weak=2, strong=0.2, knn_accuracy=0.01))
    assert list(clear.table["metric"]) == ["knn_accuracy", "strong", "weak"]
    assert (clear.verdict.best, clear.verdict.runner_up, clear.verdict.distinguishable) == (
        "strong",
        "weak",
        True,
    )
    assert not rank_metrics(noisy_copies(60, one=1, other=1)).verdict.distinguishable
    assert not rank_metrics(noisy_copies(5, weak=9, strong=0)).verdict.distinguishable


def test_each_metric_picks_in_its_own_direction():
    y = np.array([50.0, 60, 70, 80, 95])
    frame = pd.DataFrame({"accuracy": y, "alignment": -y, "uniformity": y, "own": -y, "error": 100 - y})
    ranking = rank_metrics(frame, metrics=["alignment", "uniformity", "own"])
    table = ranking.table.set_index("metric")
    assert table["regret"].to_dict() == {"alignment": 0, "own": 0, "uniformity": 45}
    assert table["kendall"].to_dict() == {"alignment": -1, "own": -1, "uniformity": 1}
    assert "uniformity runs against" in ranking.warnings[0]
    by_error = rank_metrics(frame, "error", list(table.index), minimize=True).table
    assert list(by_error["regret"]) == [0, 0, 45]


@pytest.mark.parametrize(
    ("pairings", "needs_labels"), [(["simclr"] * 4, False), (["simclr", "class"] * 2, True)]
)
def test_training_mi_needs_labels_unless_the_pairing_is_simclr(pairings, needs_labels):
    frame = noisy_copies(4, mi_train_bits=1).assign(**{"train.pairing": pairings})
    assert rank_metrics(frame).table["needs_labels"].tolist() == [needs_labels]


def test_a_correlation_made_by_two_families_is_flagged():
    frame = noisy_copies(40, real=0.2)
    frame["family"] = np.arange(40) % 2
    frame["spurious"] = np.random.default_rng(1).normal(size=40)
    frame[["accuracy", "real", "spurious"]] += 10 * frame[["family"]].to_numpy()
    ranking = rank_metrics(frame, by="family")
    assert ranking.table.set_index("metric")["disagrees"].to_dict() == {"real": False, "spurious": True}
    odd = ranking.groups.set_index(["metric", "group"]).loc["spurious", "1"]
    assert odd["pearson"] == pytest.approx(frame["spurious"][1::2].corr(frame["accuracy"][1::2]))


def test_groups_that_pull_opposite_ways_are_flagged():
    frame = noisy_copies(60, metric=0.2).assign(side=[1, -1] * 30)
    frame["metric"] *= frame["side"]
    assert rank_metrics(frame, by="side").table["disagrees"].tolist() == [True]


def test_summary_gives_the_recomputed_table_5_3():
    summary = summarize({str(i): [rank_metrics(pd.read_csv(PAPER / f"table_a{i}.csv"))] for i in range(1, 8)})
    table = summary.table.set_index("metric")
    oriented = table[["pearson", "kendall"]].mul(table["direction"], axis=0)
    expected = {
        "mi_class": [0.761, 0.573],
        "linear_cka": [0.293, 0.176],
        "mi_simclr": [0.270, 0.136],
        "uniformity": [0.179, 0.130],
        "tolerance": [-0.132, 0.040],
        "alignment": [-0.147, -0.123],
    }
    assert list(table.index) == [*expected, "temperature"]  # which only three tables have
    np.testing.assert_allclose(oriented[:6], list(expected.values()), atol=0.0005)
    assert summary.verdict.runner_up == "linear_cka"


def test_measure_columns():
    measures = ["accuracy", "low_shot_accuracy", "mi_class_bits", "my_own"]
    others = [
        "seed",
        "train.lr",
        "val_accuracy",
        "accuracy_low",
        "mi_class_ceiling_bits",
        "bound_bao",
        "seconds",
    ]
    frame = pd.DataFrame(1.0, index=[0], columns=measures + others).assign(collapsed=False, error="text")
    assert measure_columns(frame) == measures
    config = pd.DataFrame({"arm": [np.nan], "code_length": [16], "data.fingerprint": ["e6ae"]})
    assert measure_columns(config.join(frame)) == measures
