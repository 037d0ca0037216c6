import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from mi_ray.metrics.paired import Contest, critical_value, differences, differences_from_best, score_interval


def test_critical_values_match_the_table_of_the_studentised_range():
    found = [math.sqrt(2) * critical_value(count) for count in (2, 3, 6, 10)]
    assert found == pytest.approx([2.772, 3.314, 4.030, 4.474], abs=1e-3)


def test_without_a_disputed_image_the_interval_has_a_closed_form():
    interval = score_interval(0, 0, 300, 2.0)
    assert (interval.low, interval.high) == pytest.approx((-4 / 304, 4 / 304))


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 500))
def test_at_its_ends_the_score_statistic_is_critical(wins, losses, agreed):
    n = wins + losses + agreed
    interval = score_interval(wins, losses, n, 1.96)
    for end in (interval.low, interval.high):
        likeliest = optimize.minimize_scalar(
            lambda q, d=end: -special.xlogy([wins, losses, agreed], [q + d, q, 1 - 2 * q - d]).sum(),
            bounds=(max(0, -end), (1 - end) / 2),
            options={"xatol": 1e-12},
        ).x
        statistic = (wins - losses - n * end) / math.sqrt(n * (2 * likeliest + end - end**2))
        assert abs(statistic) == pytest.approx(1.96, abs=1e-3)


def test_the_interval_stays_within_what_is_possible():
    assert score_interval(0, 5, 5, 1.96).low == -1
    assert score_interval(5, 0, 5, 1.96).high == 1


@pytest.mark.parametrize("sets", [1, 3])
def test_the_winner_among_equals_is_rarely_called_better(sets):
    rng, runs = np.random.default_rng(0), 400
    fooled = 0
    for _ in range(runs):
        hits = [rng.random((6, 300)) < rng.beta(4, 1, 300) for _ in range(sets)]  # images vary in difficulty
        fooled += any(difference.high < 0 for difference in differences_from_best(hits)[1])
    assert 0.02 < fooled / runs < 0.075  # plain 95% intervals are fooled in over a third of the runs


def test_pairing_finds_a_gap_that_separate_intervals_would_miss():
    better = np.arange(1000) < 700
    best, differences = differences_from_best([np.stack([better & (np.arange(1000) >= 15), better])])
    assert best == 1
    assert differences[0].value == pytest.approx(-0.015)
    assert differences[0].high < 0


@pytest.mark.parametrize("way", ["hits", "statistic"])
def test_intervals_resample_groups(way):
    """Two equally good classifiers, each right or wrong on all ten images of a group at once."""
    rng, groups, covered = np.random.default_rng(0), np.arange(300) // 10, np.zeros(2)
    for _ in range(150):
        hits = (rng.random((2, 30)) < 0.7)[:, groups]
        for place, known in enumerate((groups, None)):
            contest = Contest.of_hits(hits, known)
            if way == "statistic":
                contest = Contest.of_statistic(
                    lambda row, kept, hits=hits: hits[row, kept].mean(), 2, 300, known
                )
            covered[place] += all(found.high >= 0 for found in differences([contest])[1]) / 150
    assert covered[0] >= 0.92 and covered[1] < 0.6
