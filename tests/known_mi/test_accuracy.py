import numpy as np
import pytest

from mi_ray.known_mi.accuracy import level_accuracy, staircase_curve


def test_the_estimate_leaves_out_learning_but_the_mse_does_not():
    row = level_accuracy(np.array([0, 0, 0, 0, 2, 2, 1, 3.0]), 2.0, learning=True)
    assert (row["mi_bits"], row["rmse_bits"], row["bias_bits"]) == (2, 1, -1)
    assert (row["variance_square_bits"], row["mse_square_bits"], row["diverged"]) == (1.25, 2.25, False)


def test_the_interval_covers_the_mean_of_correlated_steps():
    rng = np.random.default_rng(0)
    runs = (np.convolve(rng.normal(size=807), np.ones(8), "valid") for _ in range(150))
    rows = [level_accuracy(run, 0.0, learning=True) for run in runs]
    assert 0.88 <= np.mean([row["low_bits"] < 0 < row["high_bits"] for row in rows]) < 1


@pytest.mark.parametrize("last", [[np.nan] * 4, [2, 2, 2, -np.inf], [1056] * 4, [-50] * 4])
def test_runaway_or_undefined_estimates_have_diverged(last):
    assert level_accuracy(np.array([2.0] * 12 + last), 2.0, learning=True)["diverged"]


def test_one_wild_batch_is_error_and_not_divergence():
    row = level_accuracy(np.array([2.0] * 15 + [-98]), 2.0, learning=True)
    assert not row["diverged"] and row["rmse_bits"] == 50


def test_the_curve_has_gaps_where_estimates_are_undefined():
    curve = staircase_curve(np.array([[1.0, 3.0], [4.0, np.inf]]), (2.0, 4.0))
    assert curve["level"] == [0.25, 0.75, 1.25, 1.75]
    assert curve["mean_bits"] == [1, 3, 4, None]
