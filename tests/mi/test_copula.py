"""The plug-in for many bits: right where its model holds, and withheld where it would overstate."""

import numpy as np
import pytest
from scipy import special, stats

from mi_ray import MIEstimate, estimate_mi
from mi_ray.cli.estimate import _describe
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.copula.columns import distinct, related_blocks, untied
from mi_ray.mi.copula.estimator import with_copula
from mi_ray.mi.copula.model import Copula, product_critic
from mi_ray.mi.copula.parts import LOG_FACTORS, Part, expect
from mi_ray.mi.dependence import INDEPENDENT, RowDependence

N = 2000
# As if the search had stopped at its ceiling, so that the copula is always tried.
BOUND = MIEstimate(8.4, 8.3, 8.5, "lower_bound", 9.0, True, "auto", p_value=0.001)


def read(x, y, dependence=INDEPENDENT):
    return with_copula(BOUND, Variable(x), Variable(y), 0, dependence)


def gaussians(rng, d, bits, n=N):
    rho, (x, noise) = np.sqrt(1 - 4 ** (-bits / d)), rng.standard_normal((2, n, d))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def student(rng):
    terms = [special.gammaln(v / 2) - v / 2 * special.digamma(v / 2) for v in (1, 13, 7)]
    scale = 1 / np.abs(rng.standard_normal((N, 1)))
    x, y = gaussians(rng, 6, 24)
    return (
        x * scale,
        y * scale @ stats.ortho_group.rvs(6, random_state=0),
        24 + np.dot(terms, [1, 1, -2]) / np.log(2),
    )


def two_clusters(rng):
    (x, y), sign = gaussians(rng, 5, 20), rng.choice([-1, 1], (N, 1))
    return x + 4 * sign, sign * (y[:, ::-1] + 4), 21


@pytest.mark.slow
@pytest.mark.parametrize("family", [student, two_clusters])
def test_bent_columns_are_read_on_their_own_scale(family):
    x, y, bits = family(np.random.default_rng(0))
    result = read(np.arcsinh(x), y**3)
    assert result.mi_bits == pytest.approx(bits, rel=0.05)


@pytest.mark.slow
def test_the_result_has_no_ceiling_and_shows_its_bound():
    x, y = gaussians(np.random.default_rng(0), 22, 50)
    result = estimate_mi(np.exp(x), np.hstack([y, y[:, :1] - y[:, 1:2]]))
    assert (result.kind, result.ceiling_bits, result.saturated) == ("plug_in", None, False)
    assert result.mi_bits == pytest.approx(50, rel=0.04)
    assert 12 < result.lower_bound_bits < 20 and result.p_value < 0.01
    assert f"Lower bound    {result.lower_bound_bits:.3f} bits" in _describe(result.to_dict())


@pytest.mark.parametrize(
    "side",
    [
        lambda rng: 5 * rng.standard_normal((3, 4))[rng.integers(3, size=1000)] + rng.random((1000, 4)),
        lambda rng: rng.standard_normal((1000, 4)) / rng.standard_normal((1000, 1)),
        lambda rng: rng.gamma(2, size=(1000, 4)) * (rng.random((1000, 4)) < 0.4),
    ],
    ids=["clusters", "heavy tails", "atoms"],
)
def test_the_ratio_of_independent_sides_is_not_above_zero(side):
    rng = np.random.default_rng(0)
    x, y = (untied(side(rng).T, rng) for _ in range(2))
    copula = Copula(x, y, Fold(None, None, *np.split(np.arange(1000), [600, 750]), 0), 10, 8, rng)
    copula.refine()
    assert np.median(ratios := copula.log_ratios(np.arange(750, 1000))) > -1
    assert ratios.mean() + copula.cost_of_fitting < 0.1


@pytest.mark.slow
def test_shared_clusters_are_not_read_as_a_gaussian_channel():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((100, 4))[rng.integers(100, size=N)]  # 6.6 bits; a Gaussian reads 24
    assert read(*(points + 0.01 * rng.standard_normal((2, N, 4)))) == BOUND


@pytest.mark.slow
def test_columns_that_are_curved_copies_add_nothing():
    rng = np.random.default_rng(0)
    turn = rng.standard_normal((4, 4))
    x, y = (np.hstack([side, np.cos(side @ turn)]) for side in gaussians(rng, 4, 16, 1000))
    assert read(x, y).mi_bits < 17


@pytest.mark.slow
def test_groups_stay_whole_and_widen_the_interval():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 10)
    x, y = (side[groups] + 1e-3 * rng.standard_normal((N, 3)) for side in gaussians(rng, 3, 12, 200))
    result = read(x, y, RowDependence(groups))
    assert result.kind == "plug_in" and result.mi_bits == pytest.approx(12, abs=1.5)
    assert result.high_bits - result.low_bits > 1  # 500 independent rows would give 0.45


def test_a_function_of_x_stays_a_saturated_bound():
    x, y = gaussians(np.random.default_rng(0), 3, 12)
    for exact in (np.exp(x[:, 0]), x.sum(1)):
        assert read(x, np.column_stack([y, exact])) == BOUND


def test_a_part_with_gamma_precisions_is_students_t():
    shape, z = np.array([[2, 1], [1, 3.0]]), 5 * np.random.default_rng(0).standard_normal((2, 50))
    chances = special.softmax(stats.invgamma(1.5, scale=1.5).logpdf(np.exp(LOG_FACTORS)) + LOG_FACTORS)
    densities = expect([Part(1.0, np.ones((2, 1)), shape, chances)], z).densities - np.log(np.pi)
    assert densities == pytest.approx(stats.multivariate_t([1, 1], shape, 3).logpdf(z.T), abs=0.005)


def test_the_critic_scores_a_rows_own_pair_with_its_ratio():
    rng, rows = np.random.default_rng(0), np.arange(600)
    fold = Fold(None, None, *np.split(rows, [400, 500]), 0)
    x, y, _ = two_clusters(rng)
    copulas = [
        Copula(x.T[part, :600], y.T[::-1][part, :600], fold, 8, 2, rng) for part in (slice(2), slice(2, 5))
    ]
    critic = product_critic(copulas)
    scores = critic.pair(critic.left(rows), critic.right(rows)).diagonal().numpy()
    assert scores == pytest.approx(sum(copula.log_ratios(rows) for copula in copulas), abs=0.5)


def test_blocks_and_distinct_columns():
    x, noise = np.random.default_rng(0).standard_normal((2, 4, N))
    y = noise + np.stack([x[0] + x[1], 0 * x[0], x[3] ** 2, 0 * x[0]])
    assert [(list(ours), list(theirs)) for ours, theirs in related_blocks(x, y)] == [
        ([0, 1], [0]),
        ([3], [2]),
    ]
    assert len(distinct(np.vstack([x, np.exp(x[0]), x[1] - 2 * x[2] + 7]))) == 4
    assert len(distinct((x / noise[0]) ** 5)) == 4  # one far row is not a linear relation
