from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from mi_ray.analysis.stats import coefficients, intervals
from mi_ray.analysis.stats.correlation import COEFFICIENTS, correlate, selection_regret

SCIPY = {"pearson": stats.pearsonr, "kendall": stats.kendalltau, "spearman": stats.spearmanr}
TIED_POINTS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4)), min_size=4, max_size=14)


def sample(n, rho=0.6, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


@pytest.mark.slow
@given(TIED_POINTS)
def test_coefficients_and_their_jackknife_match_scipy(points):
    x, y = np.array(points, dtype=float).T
    assume(min(len(set(x)), len(set(y))) > 2)
    row = correlate(x, y)
    for name, reference in SCIPY.items():
        assert row[name] == pytest.approx(reference(x, y).statistic, abs=1e-12)
        assert -1 <= row[f"{name}_low"] <= row[name] <= row[f"{name}_high"] <= 1
    for name in ("pearson", "kendall"):
        slow = [SCIPY[name](np.delete(x, i), np.delete(y, i)).statistic for i in range(len(x))]
        np.testing.assert_allclose(getattr(coefficients, name)(x, y).left_out, slow, atol=1e-9)


@pytest.mark.parametrize("x", [[1, 2, 3, 4, 5], [1, 1, 2, 3, 3]])
@pytest.mark.parametrize("name", ["kendall", "spearman"])
def test_small_p_values_count_every_permutation(x, name):
    y = [2, 1, 4, 3, 5]
    null = np.abs([SCIPY[name](x, order).statistic for order in permutations(y)])
    row = correlate(np.array(x, float), np.array(y, float))
    assert row[f"{name}_p"] == pytest.approx(np.mean(null >= null[0] - 1e-12))


@pytest.mark.parametrize(("n", "tolerance"), [(25, 0.02), (300, 1e-9)])
def test_larger_p_values_match_scipy(n, tolerance):
    x, y = np.round(sample(n, 0.1), 1)
    row = correlate(x, y)
    for name, reference in SCIPY.items():
        assert row[f"{name}_p"] == pytest.approx(reference(x, y).pvalue, abs=tolerance)


@pytest.mark.parametrize("n", [6, 60])
def test_intervals_cover_without_being_idle(n):
    truths = [0.6, 2 / np.pi * np.arcsin(0.6), 6 / np.pi * np.arcsin(0.3)]
    for name, truth in zip(COEFFICIENTS, truths, strict=True):
        of, bound = getattr(coefficients, name), getattr(intervals, f"{name}_interval")
        _, low, high = np.array([bound(of(*sample(n, seed=seed))) for seed in range(200)]).T
        assert np.mean((low <= truth) & (truth <= high)) >= 0.92
        assert np.mean(high - low) < 4 / np.sqrt(n)


def test_a_perfect_order_of_few_points_is_not_certain():
    row = correlate(np.arange(6.0), np.arange(6.0) ** 2)
    assert row["kendall"] == 1 and row["spearman_low"] < 0.8
    assert row["kendall_low"] == pytest.approx(2 * stats.binomtest(15, 15).proportion_ci().low - 1)
    assert row["kendall_p"] == pytest.approx(2 / 720)


@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    x, y = sample(12)
    assert correlate(x * scale + offset, y) == pytest.approx(correlate(x, y), abs=1e-5)


def test_copies_in_a_cluster_add_no_evidence():
    x, y = np.round(sample(8), 0) / 10
    copies = np.repeat(np.arange(8), [1, 2, 3, 7, 3, 6, 1, 5])
    assert correlate(x[copies], y[copies], copies) == pytest.approx(correlate(x, y) | {"n_rows": 28})


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        ([0.1] * 4, [1, 2, 3, 4], "metric is constant"),
        ([1, 2, 3], [0, 0, 0], "target is constant"),
        ([1, 2, np.nan], [1, 2, 3], "fewer than 3"),
    ],
)
def test_undefined_is_never_zero(x, y, reason):
    row = correlate(np.array(x, float), np.array(y, float))
    assert reason in row["reason"] and np.isnan([row[name] for name in COEFFICIENTS]).all()


def test_regret_averages_over_a_tie():
    assert selection_regret(np.array([1.0, 5, 5]), np.array([90.0, 80, 70])) == 15
