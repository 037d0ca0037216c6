import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from mi_ray.mi.auto import bound
from mi_ray.mi.auto.bound import Ratios, ceiling, interpolated_bound, score
from mi_ray.mi.auto.critic import RatioCritic, separable
from mi_ray.mi.bounds import infonce


def test_blockwise_scores_match_the_whole_matrix(monkeypatch):
    monkeypatch.setattr(bound, "_BLOCK", 100)
    u, v = np.random.default_rng(0).standard_normal((2, 30, 3))
    critic, scores, rows = separable(u.__getitem__, v.__getitem__), torch.tensor(u @ v.T), np.arange(30)
    by_row, by_column = interpolated_bound(score(critic, rows), 1.0).mean(axis=1)
    assert by_row == pytest.approx(float(infonce(scores)), abs=1e-5)
    assert by_column == pytest.approx(float(infonce(scores.T)), abs=1e-5)
    with_extra = interpolated_bound(score(critic.transposed(), rows[:12], rows[12:]), 1.0)
    assert with_extra == pytest.approx(
        (scores.diag() - scores.logsumexp(0) + np.log(30))[:12].numpy(), abs=1e-5
    )


@given(st.integers(0, 10**6), st.sampled_from([1.0, 0.5, 0.01]), st.floats(0, 3))
def test_its_exact_expectation_never_passes_the_true_mi(seed, alpha, error):
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.full(9, 0.5)).reshape(3, 3)
    y_shares = joint.sum(0)
    true_ratio = joint / np.outer(joint.sum(1), y_shares)
    ratio = true_ratio * np.exp(error * rng.standard_normal((3, 3)))
    x, y, a, b = np.array(list(itertools.product(range(3), repeat=4))).T  # a and b are the negatives
    nats = interpolated_bound(Ratios(ratio[x, y], (ratio[x, a] + ratio[x, b]) / 2, 3), alpha)
    assert (joint[x, y] * y_shares[a] * y_shares[b]) @ nats <= special.xlogy(joint, true_ratio).sum() + 1e-9


@pytest.mark.parametrize("alpha", [1.0, 0.1])
def test_a_perfect_critic_reads_the_ceiling(alpha):
    critic = RatioCritic(
        torch.from_numpy, torch.from_numpy, lambda a, b: torch.where(a[:, None] == b, 40.0, -60.0)
    )
    assert interpolated_bound(score(critic, np.arange(50)), alpha) == pytest.approx(ceiling(50, alpha))
