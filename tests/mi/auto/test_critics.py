"""Each kind of critic, on data of the kind that it is there for."""

import numpy as np
import pytest
from scipy import special, stats

from mi_ray.mi.auto.bound import interpolated_bound, score
from mi_ray.mi.auto.counts import counts_critic
from mi_ray.mi.auto.fold import FeatureChoice, Fold
from mi_ray.mi.auto.gaussian import canonical, gaussian_critic
from mi_ray.mi.auto.mixture import MixturePath
from mi_ray.mi.auto.neural import NEURAL
from mi_ray.mi.auto.screening import screen
from mi_ray.mi.auto.variable import Variable, normal_scores

ALL = FeatureChoice("scaled", "all")


def fold_of(x, y):
    return Fold(
        Variable(x), Variable(y), *np.split(np.arange(len(x)), [len(x) - 1300, len(x) - 1000]), seed=0
    )


def bits(critic, fold, alpha=0.1):
    return interpolated_bound(score(critic, fold.test), alpha).mean(axis=1).max() / np.log(2)


def test_the_gaussian_critic_reads_past_the_infonce_ceiling():
    x, noise = np.random.default_rng(0).standard_normal((2, 5000, 5))
    fold = fold_of(x, x + noise / np.sqrt(15))  # 2 bits a column
    critic = gaussian_critic(fold, ALL)
    assert bits(critic, fold, alpha=1) < 9.2
    assert bits(critic, fold, alpha=0.01) == pytest.approx(10, abs=0.3)


def test_chance_correlations_are_not_kept():
    assert len(canonical(fold_of(*np.random.default_rng(0).standard_normal((2, 1600, 60))), ALL).rho) == 0


def test_the_mixture_critic_is_its_mixtures_log_ratio():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((600, 3)) @ rng.standard_normal((3, 3)) + 4 * rng.integers(2, size=(600, 1))
    path = MixturePath(z[:, :2], z[:, 2:], np.arange(600), seed=0)
    fit, critic, rows = path.mixture(2), path.critic(2), np.arange(5)

    def log_density(points, part):
        parts = zip(fit.means.numpy(), fit.covariances.numpy(), strict=True)
        logs = [
            stats.multivariate_normal(mean[part], cov[part, part]).logpdf(points[..., part])
            for mean, cov in parts
        ]
        return special.logsumexp(np.stack(logs, -1) + fit.log_weights.numpy(), axis=-1)

    pairs = np.array([[[*z[i, :2], z[j, 2]] for j in rows] for i in rows])
    expected = log_density(pairs, slice(3)) - log_density(pairs, slice(2)) - log_density(pairs, slice(2, 3))
    assert critic.ratios(critic.left(rows), critic.right(rows)).numpy() == pytest.approx(
        np.exp(expected), abs=1e-3
    )
    assert fit.means[:, 0].sort().values.tolist() == pytest.approx([0, 4], abs=0.3)


def test_counts_read_a_noisy_renaming():
    rng = np.random.default_rng(0)
    x = rng.integers(32, size=(5000, 1))
    y = rng.permutation(32)[np.where(rng.random((5000, 1)) < 0.8, x, rng.integers(32, size=(5000, 1)))]
    fold = fold_of(x.astype(float), y.astype(float))
    truth = 5 - stats.entropy(0.8 * np.eye(32)[0] + 0.2 / 32, base=2)
    assert bits(counts_critic(fold, 0.9), fold) == pytest.approx(truth, abs=0.2)


@pytest.mark.slow
def test_the_density_critic_finds_the_sharp_edges_of_uniform_noise():
    x, noise = np.random.default_rng(0).random((2, 4000, 1))
    fold, truth = fold_of(x, x + 0.2 * noise), (0.1 - np.log(0.2)) / np.log(2)
    assert bits(gaussian_critic(fold, ALL), fold) < truth - 0.15
    assert bits(NEURAL["density of x given y"](fold, ALL, False, "scaled"), fold) == pytest.approx(
        truth, abs=0.12
    )


@pytest.mark.slow
def test_the_contrastive_critic_finds_what_no_single_column_shows():
    x = np.random.default_rng(0).standard_normal((3000, 3))
    fold = fold_of(x, np.sign(x[:, :1] * x[:, 1:2]))
    assert 0.85 < bits(NEURAL["contrastive network"](fold, ALL, False, "scaled"), fold) < 1.02


def test_screening_keeps_a_curved_relation_and_the_column_that_cancels_noise():
    x, y = np.random.default_rng(0).standard_normal((2, 2000, 40))
    y[:, 3] = (x[:, 7] ** 2 - 1) / 1.5
    y[:, 5], x[:, 9] = x[:, 0], (x[:, 0] + x[:, 11]) / 1.4
    x_kept, y_kept = screen(x, y)
    assert {0, 7, 9, 11} <= set(x_kept) and len(x_kept) <= 5
    assert {3, 5} <= set(y_kept) and len(y_kept) <= 3


def test_normal_scores_undo_a_rising_map_and_lose_nothing():
    z = np.sort(np.random.default_rng(0).standard_normal(2000))
    scores = normal_scores(np.exp(3 * z))
    assert (np.diff(scores) > 0).all()
    assert np.abs(scores - z).mean() < 0.08
