import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mi_ray.bits.theory import codeword_win_probability, loss_threshold, win_probability
from mi_ray.errors import InputError

frequencies = st.floats(0, 1)


@given(st.lists(frequencies, min_size=1, max_size=3), st.integers(1, 4))
def test_win_probability_equals_enumeration(ones, k):
    words = [math.prod(chances) for chances in itertools.product(*((one, 1 - one) for one in ones))]
    games = itertools.product(range(len(words)), repeat=k)
    wins = sum(math.prod(words[word] for word in game) / game.count(game[0]) for game in games)
    assert win_probability(ones, k) == pytest.approx(wins, abs=1e-12)


@given(st.lists(frequencies, min_size=1, max_size=6), st.integers(2, 30))
def test_win_probability_peaks_at_one_half(ones, k):
    best, other = win_probability([0.5] * len(ones), k), win_probability(ones, k)
    assert other <= best + 1e-15
    if k <= 5 and max(abs(one - 0.5) for one in ones) > 0.01:
        assert other < best


def test_win_probability_survives_cancellation_and_long_codes():
    assert win_probability([0.5, 0.5], 3) == pytest.approx(37 / 48)
    assert win_probability([0.5] * 8, 256) == pytest.approx(1 - (255 / 256) ** 256, abs=1e-12)
    assert win_probability(np.zeros(512), 200) == pytest.approx(1 / 200)
    assert win_probability([0.5] * 512, np.int64(20)) == 1


@pytest.mark.parametrize(("ones", "k"), [([1.5], 3), ([math.nan], 3), ([0.5], 0), ([0.5], 2.5)])
def test_bad_arguments_are_refused(ones, k):
    with pytest.raises(InputError):
        win_probability(ones, k)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=4, max_size=7), st.integers(1, 4))
def test_codeword_win_probability_equals_enumeration(codes, k):
    wins = np.mean([1 / game.count(game[0]) for game in itertools.permutations(codes, k)])
    assert codeword_win_probability(np.array(codes), k) == pytest.approx(wins)


def test_convergence_rules():
    # The thresholds that the authors' code finds by simulation.
    assert [loss_threshold("code", k) for k in (3, 5, 10, 20)] == pytest.approx(
        [1.07, 1.5, 2.07, 2.63], abs=0.01
    )
    assert loss_threshold("code", 256) == pytest.approx(0.8 * (1 + math.log(128)), abs=0.001)
    assert loss_threshold("paper", 5) == pytest.approx(0.3219, abs=1e-4)
    assert loss_threshold("none", 5) == math.inf
