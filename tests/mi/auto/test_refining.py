"""The readings for few rows and ties, against closed forms. A bound that found nothing stands in for the search."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, special, stats

from mi_ray import MIEstimate, estimate_mi
from mi_ray.mi.auto import search
from mi_ray.mi.auto.figure import Figure, leading
from mi_ray.mi.auto.refining import refined
from mi_ray.mi.auto.ridge import KernelRidge
from mi_ray.mi.classical import ksg_terms_by_rank
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.prepare import prepare

NOTHING = MIEstimate(0.0, 0.0, 0.0, "lower_bound", 8.0, False, "auto", p_value=0.5)


def read(x, y, dependence=INDEPENDENT, searched=NOTHING):
    pairs = prepare(x, y, ("x", "y"), y_is_labels=False)
    return refined(searched, pairs.x, pairs.y, 0, dependence)


def normals(rng, n, d, rho):
    x, noise = rng.standard_normal((2, n, d))
    return x, rho * x + math.sqrt(1 - rho**2) * noise, -d / 2 * math.log2(1 - rho**2)


def spiral(rng, n=200):
    x, y, bits = normals(rng, n, 2, 0.8)
    turned = (x @ [1, 1j]) * np.exp(0.5j * (x**2).sum(1))
    return np.column_stack([turned.real, turned.imag]), y, bits


def checkerboard(rng):
    colour = rng.integers(2, size=220)
    return *(2 * rng.integers(2, size=(2, 220)) + colour + rng.random((2, 220))), 1.0


def zero_together(rng):
    x, y, bits = normals(rng, 2000, 2, 0.8)
    is_active = rng.random((2000, 1)) < 0.5
    return is_active * np.exp(x), is_active * y, 1 + bits / 2


def large_counts(rng, mean=300):
    x = rng.geometric(1 / mean, 1500)
    chances = np.convolve(stats.geom.pmf(np.arange(1, 30 * mean), 1 / mean), [0.5, 0.5])
    return x, x + rng.integers(2, size=1500), stats.entropy(chances, base=2) - 1


def steps(rng):
    x = rng.integers(5, size=1500)
    return x, x + 2 * rng.random(1500), math.log2(5) - 4 / 5


@pytest.mark.parametrize("family", [spiral, checkerboard])
def test_few_rows_give_a_plug_in_with_a_true_bound_beside_it(family):
    x, y, bits = family(np.random.default_rng(0))
    result = read(x, y)
    assert result.mi_bits == pytest.approx(bits, rel=0.3)
    assert result.low_bits < bits < result.high_bits
    assert (result.kind, result.p_value, result.details["repeats"]) == ("plug_in", 0.5, 2)
    assert bits / 3 < result.lower_bound_bits < min(bits, result.mi_bits)


@pytest.mark.parametrize(
    "family", [zero_together, large_counts, lambda rng: large_counts(rng, 50_000), steps]
)
def test_ties_and_counts(family):
    x, y, bits = family(np.random.default_rng(0))
    result = read(x, y)
    assert result.mi_bits == pytest.approx(bits, abs=0.12)
    assert (result.kind, result.saturated) == ("plug_in", False)


def test_a_tight_bound_stays():
    x, y, bits = zero_together(np.random.default_rng(0))
    tight = replace(NOTHING, mi_bits=bits, low_bits=bits - 0.1, high_bits=bits + 0.1)
    assert read(x, y, searched=tight) == tight


@pytest.mark.slow
def test_independent_data_reads_zero():
    rng = np.random.default_rng(0)
    draws = [
        rng.random,
        lambda size: rng.standard_t(2, size),
        lambda size: rng.poisson(0.7, size) * rng.random(size),
    ]
    results = [read(*draw((2, 150, width))) for draw in draws for width in (1, 2, 3) for _ in range(2)]
    assert {result.kind for result in results} == {"lower_bound"}
    assert max(result.mi_bits for result in results) < 0.06


@pytest.mark.slow
def test_near_copies_within_groups_are_no_neighbours():
    rng, units = np.random.default_rng(0), np.arange(150).repeat(4)
    x, y, bits = spiral(rng, 150)
    x, y, unrelated = (
        side[units] + 0.01 * rng.standard_normal((600, 2)) for side in (x, y, rng.permutation(y))
    )
    assert read(x, unrelated, RowDependence(units)) == NOTHING
    assert read(x, y, RowDependence(units)).mi_bits == pytest.approx(bits, rel=0.3)


def test_a_series_keeps_the_searched_bound():
    x, y = signal.lfilter([1], [1, -0.999], np.random.default_rng(0).standard_normal((2, 300, 2)), axis=1)
    assert read(x, y, RowDependence(np.arange(300) // 3, is_ordered=True)) == NOTHING


@pytest.mark.slow
def test_zeros_that_both_sides_share_are_the_signal(monkeypatch):
    monkeypatch.setattr(search, "CANDIDATES", search.CANDIDATES[:1])
    rng = np.random.default_rng(0)
    x, y = rng.gamma(2, 5, (2, 2000)) * (rng.random(2000) < 0.3)
    result = estimate_mi(x, y)
    assert result.mi_bits == pytest.approx(stats.entropy([0.3, 0.7], base=2), abs=0.06)
    assert (result.details["rows"], result.warnings) == (2000, [])


def test_data_drawn_from_the_estimates_own_seed_is_not_split_by_its_values():
    x = np.random.default_rng(0).random(1000)
    for part in INDEPENDENT.split(np.arange(1000), (0.8, 0.2), 0):
        assert x[part].mean() == pytest.approx(0.5, abs=0.06)


def test_a_gain_within_the_noise_is_shrunk_and_a_clear_one_is_kept():
    steady = Figure("steady", 1.0, 0.05, 200)
    near, far = (leading([None, steady, Figure("noisy", nats, 0.2, 200)]) for nats in (1.05, 1.6))
    assert near.name == "steady" and near.nats < 1.01
    assert (far.name, far.nats, far.error) == ("noisy", pytest.approx(1.6), 0.2)


@pytest.mark.parametrize("width", [1, 3])
def test_ksg_at_several_ranks_equals_its_definition(width):
    x, y, _ = normals(np.random.default_rng(0), 60, width, 0.7)
    apart = [np.abs(side[:, None] - side).max(axis=2) for side in (x, y)]
    for k, terms in zip((1, 4), ksg_terms_by_rank(x, y, np.array([1, 4])).T, strict=True):
        radii = np.sort(np.maximum(*apart), axis=1)[:, k, None]
        near = [special.digamma((side < radii).sum(axis=1)) for side in apart]
        assert terms == pytest.approx(special.digamma(k) + special.digamma(60) - sum(near))


def test_a_ridge_never_reads_the_targets_of_rows_that_it_does_not_train_on():
    x, y, _ = spiral(np.random.default_rng(0), 100)
    ridge, train = KernelRidge(x), np.arange(80)
    hidden = np.where(np.arange(100)[:, None] < 80, y, np.nan)
    assert np.array_equal(ridge.fit(y, train), ridge.fit(hidden, train))


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.02, 0.08])
def test_columns_that_are_nearly_always_zero_together_share_the_entropy_of_that(share):
    rng = np.random.default_rng(1)
    is_on = rng.random(1000) < share
    x, y = is_on * rng.normal(size=(2, 1000))
    truth = -share * np.log2(share) - (1 - share) * np.log2(1 - share)
    assert estimate_mi(x, y).mi_bits == pytest.approx(truth, abs=0.12)
