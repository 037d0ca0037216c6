import numpy as np
import pytest

from mi_ray import estimate_mi


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        ("infonce", "lower_bound"),
        ("mine", "lower_bound"),
        ("fdime", "plug_in"),
        ("ksg", "plug_in"),
        ("gaussian", "plug_in"),
    ],
)
def test_reads_one_bit_in_any_units(estimator, kind):
    x, noise = np.random.default_rng(0).standard_normal((2, 2000, 1))
    result = estimate_mi(1e4 * x, x + noise / np.sqrt(3) + 1e3, estimator=estimator)
    assert result.mi_bits == pytest.approx(1, abs=0.2)
    assert result.low_bits < result.mi_bits < result.high_bits < result.low_bits + 0.6
    assert (result.estimator, result.kind) == (estimator, kind)


def test_a_critic_that_memorises_noise_reads_nothing():
    x, y = np.random.default_rng(0).standard_normal((2, 400, 50))
    assert abs(estimate_mi(x, y, estimator="infonce").mi_bits) < 0.05


def test_the_gaussian_formula_flags_a_linear_function():
    x = np.random.default_rng(0).standard_normal((100, 2))
    assert estimate_mi(x, 2 * x, estimator="gaussian").saturated
