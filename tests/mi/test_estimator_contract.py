"""What every estimator must do, and each formula against a slow, obvious version."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma
from sklearn.feature_selection import mutual_info_regression

from mi_ray.config.estimator_names import CLASSICAL_NAMES, ESTIMATOR_NAMES, trained_alike
from mi_ray.errors import InputError
from mi_ray.mi import classical
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.classical import CLASSICAL, gaussian, ksg
from mi_ray.mi.fitting import fit_critic


def gaussian_pairs(rho, rows, columns=1, seed=0):
    x, noise = np.random.default_rng(seed).standard_normal((2, rows, columns))
    return x, rho * x + math.sqrt(1 - rho**2) * noise


def estimate(name, x, y):
    """A bound gets a critic that can express the true density ratio, and learns it by its own objective."""
    if name in CLASSICAL:
        return CLASSICAL[name](x, y)
    critic, objective = torch.nn.Bilinear(3, 3, 1, bias=False), BOUNDS[name].objective()
    torch.nn.init.zeros_(critic.weight)
    x, y = (torch.tensor(np.hstack([side**0, side, side**2 / 2 - 0.5])).float().split(64) for side in (x, y))

    def step(index):
        return objective(x[index % len(x)] @ critic.weight[0] @ y[index % len(y)].T)

    optimizer = torch.optim.Adam(critic.parameters(), 0.04, fused=True)
    return np.mean(fit_critic(critic, step, optimizer, 2 * len(x)).train[len(x) :])


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize("rho", [0.0, 0.6])
def test_every_estimator_finds_a_known_mi(name, rho):
    assert estimate(name, *gaussian_pairs(rho, 3200)) == pytest.approx(-math.log(1 - rho**2) / 2, abs=0.05)


def test_which_estimators_train_alike_and_which_are_no_bounds():
    assert trained_alike("smile-5") == ("js", "smile-1", "smile-5", "smile-inf", "fdime")
    assert [trained_alike(name) for name in ("dv", "mine", "ksg")] == [("dv",), ("mine",), ("ksg",)]
    assert [name for name in BOUNDS if BOUNDS[name].kind == "plug_in"] == ["smile-1", "smile-5", "fdime"]


@given(st.integers(2, 7), st.integers(0, 999))
def test_bounds_equal_their_formulas(k, seed):
    f = np.random.default_rng(seed).normal(0, 4, (k, k))
    p = np.mean([f[i, i] for i in range(k)])
    q = np.array([f[i, j] for i in range(k) for j in range(k) if i != j])
    dv = p - math.log(np.exp(q).mean())
    expected = {
        **dict.fromkeys(("dv", "mine", "smile-inf"), dv),
        "nwj": p - np.exp(q - 1).mean(),
        "infonce": np.mean([math.log(math.exp(f[i, i]) / np.exp(f[i]).mean()) for i in range(k)]),
        "js": 1 + p - np.exp(q).mean(),
        "smile-1": p - math.log(np.exp(q).clip(math.exp(-1), math.exp(1)).mean()),
        "smile-5": p - math.log(np.exp(q).clip(math.exp(-5), math.exp(5)).mean()),
        "fdime": p,
    }
    scores = torch.tensor(f.T).T  # not contiguous
    assert {name: float(bound.objective()(scores)[1]) for name, bound in BOUNDS.items()} == pytest.approx(
        expected
    )
    assert expected["infonce"] <= math.log(k) + 1e-12


def test_mine_divides_its_gradient_by_a_true_running_average():
    objective, average, others = BOUNDS["mine"].objective(), 1.0, 1 - np.eye(4)
    for f in np.random.default_rng(0).normal(1, 2, (6, 4, 4)):
        scores = torch.tensor(f, requires_grad=True)
        objective(scores)[0].backward()
        average = 0.9 * average + 0.1 * (others * np.exp(f)).sum() / 12
        np.testing.assert_allclose(scores.grad, np.eye(4) / 4 - others * np.exp(f) / 12 / average, rtol=1e-6)


@pytest.mark.parametrize("name", ["dv", "infonce", "mine", "smile-5", "smile-inf"])
def test_large_half_precision_scores_stay_finite(name):
    value, reading = BOUNDS[name].objective()(torch.arange(16.0).view(4, 4).half() * 4000)
    assert value.isfinite() and reading.isfinite() and reading.dtype == torch.float32


def test_ksg_agrees_with_scikit_learn_and_between_its_two_searches(monkeypatch):
    x, y = gaussian_pairs(0.7, 400)
    theirs = mutual_info_regression(x, y[:, 0], n_neighbors=5, random_state=0)[0]
    assert ksg(x, y) == pytest.approx(theirs, abs=1e-3)
    x, y = gaussian_pairs(0.7, 300, columns=3)
    by_tree = ksg(x, y)
    monkeypatch.setattr(classical, "_TREE_COLUMNS", 0)
    monkeypatch.setattr(classical, "_BLOCK_CELLS", 300 * 7)
    assert ksg(x, y) == pytest.approx(by_tree)
    assert ksg(x, x) == pytest.approx(digamma(300) - digamma(5), abs=0.3)


@pytest.mark.parametrize("name", CLASSICAL_NAMES)
def test_classical_estimators_ignore_units_and_idle_columns(name):
    x, y = gaussian_pairs(0.7, 300, columns=2)
    dressed = np.hstack([x * 1e-6, x[:, :1], np.full((300, 1), 0.1)])
    assert CLASSICAL[name](dressed, y * 1e4 + 1e9) == pytest.approx(CLASSICAL[name](x, y), abs=1e-3)
    with pytest.raises(InputError, match="rows"):
        CLASSICAL[name](x[:4], y[:4])


def test_the_gaussian_estimator_is_unbiased_with_few_rows():
    readings = [gaussian(*gaussian_pairs(0.5, 40, columns=8, seed=seed)) for seed in range(200)]
    assert np.mean(readings) == pytest.approx(-4 * math.log(0.75), abs=0.08)
    x, _ = gaussian_pairs(0, 40)
    assert gaussian(x, 2 * x) == math.inf
