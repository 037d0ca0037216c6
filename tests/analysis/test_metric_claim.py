"""Verdicts on published encoders, where the samples are the encoders and the test images."""

import numpy as np
import pandas as pd
import pytest

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.metric_claim import NETWORK, frozen_findings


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
