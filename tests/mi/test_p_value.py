import numpy as np
import pytest
from scipy import signal, stats

from mi_ray import estimate_mi
from mi_ray.mi import permutation
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.given.residuals import freed_of_z
from mi_ray.mi.independence import p_value
from mi_ray.mi.permutation import Exchanges, critic_p_value
from mi_ray.mi.prepare import StudyDesign, prepare


def test_units_trade_whole_and_only_within_their_stratum():
    units = np.repeat(np.arange(40), np.arange(40) % 3 + 2)
    strata, rng = units % 2, np.random.default_rng(0)
    exchanges = Exchanges.of(np.arange(len(units)), RowDependence(units, strata=strata), 1000, rng)
    rows = exchanges.rows
    for moved in rows[exchanges.draw(5, rng)]:
        assert sorted(moved) == sorted(rows) and (moved != rows).any()
        assert (strata[moved] == strata[rows]).all()
        assert len(set(zip(units[rows], units[moved], strict=True))) == 40


def test_a_product_critic_gives_pearsons_p_value():
    x, noise = np.random.default_rng(1).standard_normal((2, 300))
    y = noise + 0.01 * x
    expected = stats.pearsonr(x, y, alternative="greater").pvalue
    found = critic_p_value(
        lambda rows: np.exp(np.outer(x[rows], y[rows]) + 20), np.arange(300), INDEPENDENT, 0
    )
    assert 0.005 < expected < 0.2 and found == pytest.approx(expected, abs=0.02)


def unrelated(kind, rng):
    x, y = rng.standard_normal((2, 200, 1))
    groups, z = np.arange(200) // 8, rng.standard_normal((200, 3))
    cause = 3 * np.tanh(z.sum(axis=1, keepdims=True))
    return {
        "ties": (x.round(), y.clip(0), StudyDesign()),
        "groups": (x[groups] + 0.1 * x, y[groups] + 0.1 * y, StudyDesign(groups=groups)),
        "series": (*signal.lfilter([1], [1, -0.98], [x, y], axis=1), StudyDesign(ordered=True)),
        "shared jumps": (x[groups] + 0.02 * x, y[groups] + 0.02 * y, StudyDesign(ordered=True)),
        "sites": (x + 5 * (groups % 3)[:, None], y + 5 * (groups % 3)[:, None], StudyDesign(groups % 3)),
        "curved cause": (x + cause, y + cause, StudyDesign(z)),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "runs"),
    [
        *((kind, 30) for kind in ("ties", "groups", "series", "shared jumps", "sites")),
        pytest.param("curved cause", 8, marks=pytest.mark.slow),
    ],
)
def test_false_alarms_are_rare(kind, runs, monkeypatch):
    monkeypatch.setattr(permutation, "PERMUTATIONS", 199)
    alarms = 0
    for seed in range(runs):
        x, y, design = unrelated(kind, np.random.default_rng(seed))
        pairs = prepare(x, y, ("x", "y"), y_is_labels=False, design=design)
        alarms += p_value(pairs if pairs.z is None else freed_of_z(pairs, seed), None, seed) < 0.05
    assert alarms <= stats.binom.ppf(0.98, runs, 0.05)


def test_weak_and_curved_dependence_is_found():
    x, noise = np.random.default_rng(0).standard_normal((2, 600, 3))
    for y in (0.3 * x + np.sqrt(0.91) * noise, noise * np.abs(x)):
        assert estimate_mi(x, y, estimator="gaussian").p_value < 0.01
