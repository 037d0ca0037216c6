"""Pairs of known MI with ties, atoms and copied rows, for `estimate_ties.py`.

Each family draws (x, y, bits). The truth is a closed form, or is summed over the joint table on a fine grid.
"""

from functools import cache, partial

import numpy as np
from scipy import special, stats

LN2 = np.log(2)


def _entropy(shares):
    return special.entr(shares).sum() / LN2


def _table_bits(table):
    table = table / table.sum()
    return _entropy(table.sum(axis=0)) + _entropy(table.sum(axis=1)) - _entropy(table)


def _coin_bits(chance):
    return _entropy(np.array([chance, 1 - chance]))


def _normals(rng, n, d, rho):
    x, noise = rng.standard_normal((2, n, d))
    return x, rho * x + np.sqrt(1 - rho**2) * noise, -d / 2 * np.log2(1 - rho**2)


@cache
def _coarsened_bits(rho, f, g):
    """Of f(x) and g(y), for two rising maps of a Gaussian pair."""
    edges = np.linspace(-6, 6, 2401)
    z = (edges[1:] + edges[:-1]) / 2
    table = stats.norm.pdf(z)[:, None] * np.diff(
        special.ndtr((edges - rho * z[:, None]) / np.sqrt(1 - rho**2))
    )
    for axis, change in enumerate((f, g)):
        table = np.add.reduceat(table, np.unique(change(z), return_index=True)[1], axis)
    return _table_bits(table)


def coarsened(rng, n, d, rho, f, g):
    x, y, _ = _normals(rng, n, d, rho)
    return f(x), g(y), d * _coarsened_bits(rho, f, g)


def _tenths(z):
    return z.round(1)


def _floor_at_zero(z):
    return z.clip(0)


def _both_ends(z):
    return z.clip(-0.5, 1)


def _detection_limit(z):
    return np.where(z < 0.5, 0, np.exp(z))


def _likert(z):
    return np.rint(1.5 * z).clip(-2, 2) + 3


def _dead_zone(z):
    return np.where(np.abs(z) < 0.6, 0, z)


def zero_together(rng, n, d, rho, active):
    x, y, bits = _normals(rng, n, d, rho)
    is_active = rng.random((n, 1)) < active
    return is_active * np.exp(x), is_active * 5 * np.exp(y / 2), _coin_bits(active) + active * bits


def zero_by_column(rng, n, d=3):
    parts = [zero_together(rng, n, 1, 0.7, 0.4) for _ in range(d)]
    return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts]), d * parts[0][2]


def zero_apart(rng, n, rho, d=2):
    """Each side loses cells of its own, so the zeros say nothing."""
    x, y, bits = _normals(rng, n, d, rho)
    return x * (rng.random((n, d)) < 0.7), np.exp(y) * (rng.random((n, d)) < 0.6), 0.7 * 0.6 * bits


def four_atoms(rng, n):
    """Half the rows are a Gaussian pair, and half sit on four points (Gao et al. 2017)."""
    x, y, bits = _normals(rng, n, 1, 0.9)
    is_atom, sign = rng.random((n, 1)) < 0.5, rng.choice([-1, 1], (n, 1))
    other = np.where(rng.random((n, 1)) < 0.9, sign, -sign)
    return np.where(is_atom, sign, x), np.where(is_atom, other, y), 1 + (bits + 1 - _coin_bits(0.9)) / 2


def steps(rng, n, d=2, m=5):
    """x is uniform on m whole numbers, and y on (x, x + 2)."""
    x = rng.integers(m, size=(n, d))
    return x, x + 2 * rng.random((n, d)), d * (np.log2(m) - (m - 1) / m)


def shifted_counts(rng, n, mean, spread):
    x = rng.geometric(1 / mean, n)
    chances = np.convolve(stats.geom.pmf(np.arange(1, 30 * mean), 1 / mean), np.full(spread, 1 / spread))
    return x, x + rng.integers(spread, size=n), _entropy(chances) - np.log2(spread)


def added_poisson(rng, n):
    noise, x = stats.poisson(3), rng.integers(1000, size=n)
    chances = noise.pmf(np.arange(40))
    return (
        x,
        x + noise.rvs(n, random_state=rng),
        _entropy(np.convolve(np.full(1000, 1e-3), chances)) - _entropy(chances),
    )


@cache
def _thinning_bits(mean, chance):
    values = np.arange(1, 11 * mean)[:, None]
    return _table_bits(stats.geom.pmf(values, 1 / mean) * stats.binom.pmf(values.T - 1, values, chance))


def thinned(rng, n, d, mean, chance):
    x = rng.geometric(1 / mean, (n, d))
    return x, rng.binomial(x, chance), d * _thinning_bits(mean, chance)


@cache
def _poisson_bits(top, kept, is_rate):
    """Rates are log-uniform from 1 to `top`. A count is zeroed unless `kept`."""
    rates = top ** ((np.arange(1200) + 0.5) / 1200)
    chances = kept * stats.poisson.pmf(np.arange(top + 6 * top**0.5 + 10).round(), rates[:, None])
    chances[:, 0] += 1 - kept
    return _table_bits(chances if is_rate else chances.T @ chances)


def poisson(rng, n, d, top, kept=1.0, is_rate=False):
    """Two counts of one rate, or the rate and a count."""
    rates = top ** rng.random((n, d))
    x, y = rng.poisson(rates, (2, n, d)) * (rng.random((2, n, d)) < kept)
    return rates if is_rate else x, y, d * _poisson_bits(top, kept, is_rate)


def logged(rng, n):
    x, y, bits = poisson(rng, n, 2, 500)
    return np.log1p(x), np.log1p(y), bits


def mixed_table(rng, n):
    """A censored column, a count and a measurement, each with its partner, and an idle flag."""
    parts = [
        coarsened(rng, n, 1, 0.8, _floor_at_zero, np.positive),
        poisson(rng, n, 1, 30),
        _normals(rng, n, 1, 0.7),
    ]
    x, y, bits = zip(*parts, strict=True)
    return np.hstack([*x, rng.integers(2, size=(n, 1))]), np.hstack(y), sum(bits)


def unrelated_counts(rng, n):
    return *(rng.geometric(1 / 30, (2, n)) * (rng.random((2, n)) < 0.6)), 0.0


def copied(rng, n, family, how):
    x, y, bits = family(rng, n)
    rows = {
        "twice": np.tile(np.arange(n), 2),
        "partly": rng.permutation(np.r_[:n, : n // 2]),
        "resampled": rng.integers(n, size=2 * n),
    }[how]
    return x[rows], y[rows], bits


_MOSTLY_ZERO = partial(zero_together, d=1, rho=0, active=0.3)
_ROUNDED = partial(coarsened, d=1, rho=0.5, f=_tenths, g=_tenths)

# name: (rows, family)
TASKS = {
    "mostly-zero": (5000, _MOSTLY_ZERO),
    "zero-together-2": (2000, partial(zero_together, d=2, rho=0.8, active=0.5)),
    "zero-apart-2": (2000, partial(zero_apart, rho=0.9)),
    "four-atoms": (2000, four_atoms),
    "rounded-1": (1000, partial(coarsened, d=1, rho=0.99, f=_tenths, g=_tenths)),
    "whole-numbers-3": (2000, partial(coarsened, d=3, rho=0.9, f=np.rint, g=np.rint)),
    "censored-2": (2000, partial(coarsened, d=2, rho=0.9, f=_floor_at_zero, g=_both_ends)),
    "large-counts": (1000, partial(shifted_counts, mean=300, spread=2)),
    "two-counts": (2000, partial(poisson, d=1, top=1500)),
    "thinned": (1000, partial(thinned, d=1, mean=150, chance=0.9)),
    "zero-inflated-counts-2": (2000, partial(poisson, d=2, top=200, kept=0.7)),
    "mixed-table": (3000, mixed_table),
    "unrelated-counts": (1000, unrelated_counts),
    "mostly-zero-twice": (1000, partial(copied, family=_MOSTLY_ZERO, how="twice")),
    "unrelated-counts-twice": (600, partial(copied, family=unrelated_counts, how="twice")),
    "rounded-partly-copied": (600, partial(copied, family=_ROUNDED, how="partly")),
}
# Their readings played no part in the design.
UNSEEN = {
    "zero-by-column-3": (3000, zero_by_column),
    "steps-2": (2000, steps),
    "detection-limit": (1000, partial(coarsened, d=1, rho=0.95, f=_detection_limit, g=_detection_limit)),
    "likert-4": (3000, partial(coarsened, d=4, rho=0.8, f=_likert, g=np.positive)),
    "dead-zone-2": (2000, partial(coarsened, d=2, rho=0.9, f=_dead_zone, g=_tenths)),
    "added-poisson": (1500, added_poisson),
    "rate-and-count": (2000, partial(poisson, d=1, top=1500, is_rate=True)),
    "logged-counts-2": (3000, logged),
    "huge-counts": (2000, partial(shifted_counts, mean=20_000, spread=5)),
    "zero-apart-resampled": (2000, partial(copied, family=partial(zero_apart, rho=0.7), how="resampled")),
}
