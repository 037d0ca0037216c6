"""Verdicts on metrics. For published encoders, the samples are the encoders and the test images."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.frozen_claims import explained_finding, frozen_findings, pearson_gap
from mi_ray.analysis.metric_claim import NETWORK, PEARSON, metric_findings


def findings(accuracy, bits, reach=0.0):
    rows = pd.DataFrame(
        {"setting": range(len(bits)), "accuracy": accuracy, NETWORK: bits, "tolerance": -bits}
    )
    rows = rows.assign(accuracy_low=accuracy - reach, accuracy_high=accuracy + reach)
    return frozen_findings(rows, ("", ""), Claims(None, "pretrained"))


@pytest.mark.parametrize(
    ("count", "spread", "reach", "verdict"),
    [
        (12, 0.3, 0.005, "supported"),
        (4, 0.3, 0.005, "cannot tell"),  # four in the right order happen by chance
        (12, 0.01, 0.05, "cannot tell"),  # other test images would order them otherwise
        (12, 0.005, 0.0, "not testable here"),
    ],
)
def test_a_perfect_order_counts_only_with_enough_encoders_and_images(count, spread, reach, verdict):
    top = 1.0 if verdict == "not testable here" else 0.9
    first, second = findings(np.linspace(top - spread, top, count), np.arange(count), reach)
    assert first.verdict == second.verdict == verdict and -1 <= first.interval.low <= first.interval.high == 1


@pytest.mark.slow
def test_the_interval_covers_the_true_tau():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        accuracy, bits = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 10).T
        interval = findings(0.7 + 0.05 * accuracy + rng.normal(0, 0.01, 10), bits, 0.02)[0].interval
        covered.append(interval.low <= 2 / np.pi * np.arcsin(0.8) <= interval.high)
    assert np.mean(covered) >= 0.9


def printed(*tables):
    rows = pd.concat(
        [pd.read_csv(Path(__file__).parents[1] / f"fixtures/lee2023/table_{t}.csv") for t in tables]
    )
    rows = rows.rename(columns={"mi_class": NETWORK, "mi_simclr": "mi_simclr_bits"}).reset_index(drop=True)
    return rows.assign(accuracy=rows["accuracy"] / 100, setting=rows.index)


def test_the_paper_s_thirty_encoders_give_its_r_squared():
    rows, claims = printed("a4", "a6"), Claims(None, "pretrained")
    found = explained_finding(rows, claims)
    assert found.verdict == "supported" and found.interval.mean == pytest.approx(0.907, abs=0.005)
    assert explained_finding(rows.assign(**{NETWORK: -rows[NETWORK]}), claims).verdict == "contradicted"


def test_the_paper_s_resnets_give_its_pearson_coefficients():
    alone, lead = frozen_findings(printed("a4"), ("", ""), Claims(None, "pretrained"), PEARSON)
    assert alone.verdict == "supported" and alone.interval.mean == pytest.approx(0.967, abs=0.001)
    assert "linear_cka" in lead.quantity and lead.interval.mean == pytest.approx(0.967 - 0.722, abs=0.002)


def test_layers_of_one_network_are_not_passed_off_as_unrelated():
    rows = printed("a4").assign(**{"encoder.name": ["a", "b"] * 8})
    assert "16 encoders come from 2 networks" in explained_finding(rows, Claims(None, "pretrained")).remarks


@pytest.mark.parametrize(("first", "second", "between"), [(0.9, 0.6, 0.6), (0.7, 0.7, 0.9), (0.95, 0.0, 0.0)])
def test_the_interval_on_a_lead_in_r_covers_the_truth(first, second, between):
    covariance = [[1, between, first], [between, 1, second], [first, second, 1]]
    samples = np.random.default_rng(0).multivariate_normal([0, 0, 0], covariance, (200, 12))
    _, low, high = np.array([pearson_gap(*sample.T) for sample in samples]).T
    assert np.mean((low <= first - second) & (first - second <= high)) >= 0.93
    assert first - second < 0.9 or np.mean(low > 0) > 0.8


def test_over_seeds_r_is_the_mean_within_each_group():
    rng, groups = np.random.default_rng(0), []
    for offset in (0.2, 0.6):
        rows = pd.DataFrame({"seed": np.arange(24) // 6, "setting": np.arange(24) % 6})
        rows["accuracy"] = offset + rng.uniform(0, 0.1, 24)
        groups.append(
            rows.assign(**{NETWORK: rows["accuracy"] + rng.normal(0, 0.01, 24)}, alignment=-rows["accuracy"])
        )
    each = [
        pearsonr(rows[NETWORK], rows["accuracy"])[0] for group in groups for _, rows in group.groupby("seed")
    ]
    alone, lead = metric_findings(groups, ("", ""), "", agreement=PEARSON)
    assert [alone.interval.mean, lead.interval.mean] == pytest.approx([np.mean(each), np.mean(each) - 1])
    assert (alone.verdict, lead.verdict) == ("supported", "contradicted")
