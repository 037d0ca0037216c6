import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mi_ray import InputError
from mi_ray.analysis import effect
from mi_ray.analysis.stats.contrasts import Contrast, VerdictRule
from mi_ray.analysis.stats.sequential import Looks

SIGNS = np.array([1.0, -1.0])


def sample(n, mean, spread=1.0):
    """With exactly this mean and deviation."""
    return mean + spread * stats.zscore(np.random.default_rng(n).normal(size=n), ddof=1)


@pytest.mark.parametrize("rows", [1, 7])
def test_the_interval_is_the_paired_t_at_bonferroni_s_level(rows):
    first, second = np.random.default_rng(0).normal(size=(2, 6))
    found = effect(first, second, rows=rows)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(first, second).confidence_interval(1 - 0.05 / rows)
    )


def test_unpaired_is_welch_s_and_wider_with_few_runs():
    def ends(first, second):
        (found,) = VerdictRule().judge([Contrast.unpaired([first, second], SIGNS)])
        return found.low, found.high, *stats.ttest_ind(first, second, equal_var=False).confidence_interval()

    low, high, *welch = ends(sample(6, 1, 2), sample(9, 0))
    assert [low, high] == pytest.approx(welch)
    low, high, *welch = ends(sample(2, 1), sample(9, 0, 3))
    assert low < welch[0] < welch[1] < high


@pytest.mark.parametrize(
    ("mean", "options", "verdict"),
    [
        (2, {}, "better"),
        (-2, {}, "worse"),
        (2, {"lower_is_better": True}, "worse"),
        (0.2, {}, "cannot tell"),
        (0.2, {"margin": 1}, "same"),
        (0.2, {"margin": 0.5}, "cannot tell"),
        (2, {"margin": 3}, "same"),
        (2, {"margin": 2}, "better"),
    ],
)
def test_verdicts(mean, options, verdict):
    assert effect(sample(10, mean), **options).verdict == verdict


@pytest.mark.parametrize(
    ("values", "baseline"),
    [([], []), ([0.9], [0.1]), ([0.9, math.nan], [0.1, 0.2]), ([0.9] * 9, [0.1] * 9), ([0.1] * 9, None)],
)
def test_without_a_spread_nothing_is_decided(values, baseline):
    found = effect(values, baseline, margin=5)
    assert found.verdict == "cannot tell" and math.isnan(found.low) and found.doubt and not found.seeds_needed


def test_equal_differences_of_coarse_values_are_not_certain():
    baseline = np.array([50, 52, 51]) / 64
    assert effect(baseline + 1 / 64, baseline).verdict == "cannot tell"
    assert effect(baseline + 9 / 64, baseline).verdict == "better"
    assert effect(baseline, baseline, margin=0.05).verdict == "same"


def test_series_pair_by_seed_and_gaps_drop_their_pair():
    values, baseline = pd.Series({3: 5, 1: 2, 2: math.inf, 0: 1}), pd.Series({0: 0, 1: 0, 2: 0, 3: 2, 9: 7})
    found = effect(values, baseline)
    assert (found.n, found.difference) == (3, 2)
    with pytest.raises(InputError, match="Average"):
        effect(pd.Series([1, 2], index=[0, 0]))


@pytest.mark.parametrize(("size", "seeds"), [(0.2, 199), (0.5, 34), (0.8, 15), (1.0, 10)])
def test_seeds_needed_is_the_textbook_s_for_a_paired_t(size, seeds):
    assert effect(sample(10_000, size)).seeds_needed == seeds
    pilots = np.random.default_rng(0).normal(size, size=(400, 5, 1))
    found = VerdictRule().judge([Contrast.paired(pilot, SIGNS[:1]) for pilot in pilots])
    assert 0.5 < np.median([each.seeds_needed or math.inf for each in found]) / seeds < 1.5


@pytest.mark.parametrize(("mean", "margin"), [(0, 0.8), (0.3, 0.8), (0.4, 0.8), (0.7, 0.8)])
def test_seeds_needed_with_a_margin_decides_four_times_in_five(mean, margin):
    n = effect(sample(10_000, mean), margin=margin, rows=3).seeds_needed
    draws = np.random.default_rng(0).normal(mean, size=(20_000, n))
    size, reach = np.abs(draws.mean(1)), stats.t.isf(0.05 / 6, n - 1) * stats.sem(draws, axis=1)
    assert np.mean((size > reach) | (size + reach < margin)) == pytest.approx(0.81, abs=0.05)


@pytest.mark.parametrize(
    ("first", "last", "error"), [(3, 10, 0.05), (2, 5, 0.05), (3, 20, 0.01), (4, 4, 0.05)]
)
def test_all_looks_together_err_as_often_as_they_may(first, last, error):
    draws = np.random.default_rng(0).normal(size=(100_000, last))
    crossed = np.zeros(len(draws), bool)
    for n in range(first, last + 1):
        critical = stats.t.isf(Looks(first, last).error_at(n, error) / 2, n - 1)
        crossed |= np.abs(draws[:, :n].mean(1)) > critical * draws[:, :n].std(1, ddof=1) / math.sqrt(n)
    assert crossed.mean() == pytest.approx(error, abs=3 * math.sqrt(error / len(draws)))


def test_a_sequential_row_stays_where_it_was_decided():
    rule, values = VerdictRule(looks=Looks(3, 10)), np.array([[9.9, 0], [10, 0], [10.1, 0], [-99, 0]])
    assert (found := rule.in_sequence(values, SIGNS)).n == 3 and found.verdict == "better"
    assert rule.in_sequence(values, SIGNS, stops=False).verdict == "cannot tell"
    assert "first look" in rule.in_sequence(values[:2], SIGNS).doubt
