"""Pairs with known mutual information, for `estimate_accuracy.py`.

Each task draws (x, y) for a stated number of bits. The truth is a closed form, or a one-dimensional
integral; maps that can be inverted, and columns of independent noise, leave it unchanged.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import optimize, signal, special, stats

LN2 = np.log(2)


@dataclass(frozen=True)
class Task:
    bits: float
    draw: Callable  # (rng, rows, bits) -> x, y
    gaussian: bool = False  # also when only the columns' marginals differ from Gaussian
    unseen: bool = False  # never run while the estimator was developed

    def sample(self, rows, seed):
        return self.draw(np.random.default_rng(seed), rows, self.bits)


def _solve(bits_at, bits, low, high):
    return optimize.brentq(lambda value: bits_at(value) - bits, low, high)


def _entropy(shares):
    return special.entr(shares).sum() / LN2


def rotation(rng, d):
    return np.linalg.qr(rng.standard_normal((d, d)))[0]


def gaussian(rng, n, bits, d):
    rho = np.sqrt(1 - 4 ** (-bits / d))
    x = rng.standard_normal((n, d))
    return x, rho * x + np.sqrt(1 - rho**2) * rng.standard_normal((n, d))


def mixed_gaussian(rng, n, bits, d):
    return [side @ rng.standard_normal((d, d)) for side in gaussian(rng, n, bits, d)]


def warped_gaussian(rng, n, bits):
    x, y = gaussian(rng, n, bits, 5)
    return np.exp(2 * x), y**3


def few_of_many(rng, n, bits):
    return [np.hstack([rng.standard_normal((n, 97)), side]) for side in gaussian(rng, n, bits, 3)]


def independent(rng, n, bits):
    return rng.standard_t(2, (n, 50)), rng.exponential(size=(n, 50))


def student_t(rng, n, bits, d=4, dof=2):
    """One shared scale adds information of its own (Arellano-Valle et al. 2013)."""

    def f(k):
        return special.gammaln(k / 2) - k / 2 * special.digamma(k / 2)

    x, y = gaussian(rng, n, bits - (f(dof) + f(dof + 2 * d) - 2 * f(dof + d)) / LN2, d)
    scale = np.sqrt(dof / rng.chisquare(dof, (n, 1)))
    return x * scale, y * scale


@cache
def _noise_scale(curve, noise, bits):
    """For y = curve(x) + noise with x uniform on (−1, 1): I = h(y) − h(noise), on a fine grid."""
    edges = np.linspace(-12, 12, 2**15 + 1)
    shares = np.histogram(curve(np.linspace(-1, 1, 2_000_001)), edges)[0] / 2_000_001

    def bits_at(scale):
        kernel = np.diff(noise.cdf(edges / scale))
        return _entropy(signal.fftconvolve(shares, kernel).clip(0)) - _entropy(kernel)

    return _solve(bits_at, bits, 0.005, 1.5)


def additive(rng, n, bits, d, curve, noise, turned=False):
    x = rng.uniform(-1, 1, (n, d))
    y = curve(x) + _noise_scale(curve, noise, bits / d) * noise.rvs(size=(n, d), random_state=rng)
    return (x @ rotation(rng, d), y @ rotation(rng, d)) if turned else (x, y)


def _wave(x):
    return np.sin(2 * np.pi * x)


def changing_width(rng, n, bits, d=3):
    """y = e^(a·x)·noise, so log|y| is a·x plus noise, and the sign of y says nothing."""
    edges = np.linspace(-40, 40, 2**13 + 1)
    kernel = np.diff(stats.halfnorm.cdf(np.exp(edges)))

    def bits_at(a):
        return _entropy(signal.fftconvolve(np.diff(stats.norm.cdf(edges / a)), kernel).clip(0)) - _entropy(
            kernel
        )

    x = rng.standard_normal((n, d))
    return x, np.exp(_solve(bits_at, bits / d, 0.05, 6) * x) * rng.standard_normal((n, d))


def hidden_sign(rng, n, bits, d=2):
    """Only the magnitudes are related: no correlation, and an X in every scatter plot."""
    return [special.ndtr(side) * rng.choice([-1, 1], side.shape) for side in gaussian(rng, n, bits, d)]


def spiral(rng, n, bits, d=3):
    """Turns each point by an angle that grows with its radius (Czyż et al. 2023)."""
    x, y = gaussian(rng, n, bits, d)
    for side, plane in ((x, [0, 1]), (y, [1, 2])):
        turned = (side[:, plane] @ [1, 1j]) * np.exp(1j * (side**2).sum(axis=1) / d)
        side[:, plane] = np.column_stack([turned.real, turned.imag])
    return x, y


def coupling_flow(rng, n, bits, d=4):
    def flow(z):
        for _ in range(3):
            z = z @ rotation(rng, d)
            z[:, 2:] += np.tanh(z[:, :2] @ rng.standard_normal((2, 8))) @ rng.normal(0, 0.35, (8, d - 2))
        return z

    return [flow(side) for side in gaussian(rng, n, bits, d)]


def manifold(rng, n, bits, d=4):
    """Few true dimensions, curved through 64, as in learned features."""
    return [
        np.tanh(np.tanh(side @ rng.normal(0, 0.5, (d, 32))) @ rng.normal(0, 0.3, (32, 64)))
        for side in gaussian(rng, n, bits, d)
    ]


def symbols(rng, n, bits, d, k):
    """Each symbol is kept, or replaced at random; the symbols of y are renamed."""

    def bits_at(keep):
        return np.log2(k) - _entropy(np.eye(k)[0] * keep + (1 - keep) / k)

    x = rng.integers(k, size=(n, d))
    y = np.where(rng.random((n, d)) < _solve(bits_at, bits / d, 0, 1), x, rng.integers(k, size=(n, d)))
    return x, rng.permutation(k)[y]


def parity(rng, n, bits, d=3):
    """Each bit of y follows the product of two signs, so no single column of x says anything."""
    source, y = symbols(rng, n, bits, d, 2)
    x = rng.standard_normal((n, 2 * d + 2))
    x[:, :d] = np.abs(x[:, :d]) * np.sign(x[:, d : 2 * d]) * (2 * source - 1)
    return x, y


def digits(rng, n, bits, tiles=6):
    """Each bit picks a handwritten 0 or 1: 384 pixels a side."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(n_class=2, return_X_y=True)
    pool = np.stack([images[labels == digit][:178] for digit in (0, 1)])
    return [
        pool[side, rng.integers(178, size=side.shape)].reshape(n, -1)
        for side in symbols(rng, n, bits, tiles, 2)
    ]


def clusters(rng, n, bits, k=40):
    """A noisy label for points of well-separated clusters in 32 dimensions."""
    cluster, label = symbols(rng, n, bits, 1, k)
    return 2 * rng.standard_normal((k, 32))[cluster[:, 0]] + rng.standard_normal((n, 32)), label


def counts(rng, n, bits, d=3):
    """Poisson counts of gamma rates."""
    rates, values = stats.gamma(2).ppf((np.arange(400) + 0.5) / 400), np.arange(400)[:, None]

    def bits_at(scale):
        marginal = stats.nbinom(2, 1 / (1 + scale)).pmf(values)
        return _entropy(marginal) - _entropy(stats.poisson(scale * rates).pmf(values)) / len(rates)

    x = rng.gamma(2, size=(n, d))
    return x, rng.poisson(_solve(bits_at, bits / d, 0.1, 30) * x)


def mixed_columns(rng, n, bits):
    """A table: categories, skewed measurements and irrelevant columns."""
    (a, b), (u, v) = symbols(rng, n, bits / 2, 2, 7), gaussian(rng, n, bits / 2, 2)
    return np.hstack([a, np.exp(u), rng.poisson(2, (n, 3))]), np.hstack([v + 3 * b, b, rng.random((n, 3))])


def angles(rng, n, bits, d=3):
    """Directions on circles, with von Mises noise; y is an angle that wraps round."""
    kappa = _solve(
        lambda k: (k * special.i1e(k) / special.i0e(k) - np.log(special.i0e(k)) - k) / LN2,
        bits / d,
        0.01,
        1e4,
    )
    theta = rng.uniform(0, 2 * np.pi, (n, d))
    return np.hstack([np.cos(theta), np.sin(theta)]), (theta + rng.vonmises(0, kappa, (n, d))) % (2 * np.pi)


def dropouts(rng, n, bits, d=4):
    """Three tenths of the cells of y are exactly zero."""
    x, y = gaussian(rng, n, bits / 0.7, d)
    return x, np.exp(y / 2) * (rng.random((n, d)) < 0.7)


def cauchy(rng, n, bits, d=2):
    """A sum of Cauchy variables is Cauchy, and its entropy is the logarithm of its scale."""
    x = rng.standard_cauchy((n, d))
    return x, x + rng.standard_cauchy((n, d)) / (2 ** (bits / d) - 1)


def swiss_roll(rng, n, bits):
    x, y = gaussian(rng, n, bits, 2)
    t = 1.5 * np.pi * (1 + 2 * special.ndtr(x[:, 0]))
    return np.column_stack([t * np.cos(t), t * np.sin(t), x[:, 1]]), special.ndtr(y)


def regimes(rng, n, bits, d=3):
    """A column of x says which of four rotations relates the others to y."""
    x, y = gaussian(rng, n, bits, d)
    regime = rng.integers(4, size=n)
    turns = np.stack([rotation(rng, d) for _ in range(4)])
    return np.column_stack([x, regime]), np.einsum("ni,nij->nj", y, turns[regime])


def random_walks(rng, n, bits):
    """Two series of 40 steps, with skewed increments; five of the increments are related."""
    sides = [np.hstack([side, rng.standard_normal((n, 35))]) for side in gaussian(rng, n, bits, 5)]
    return [np.cumsum(np.exp(side[:, rng.permutation(40)] / 3) - 1, axis=1) for side in sides]


TASKS = {
    "independent": Task(0, independent),
    "weak-gaussian": Task(0.3, partial(mixed_gaussian, d=5), gaussian=True),
    "cauchy-noise": Task(0.6, cauchy, unseen=True),
    "changing-width": Task(0.9, changing_width),
    "swiss-roll": Task(1.2, swiss_roll, unseen=True),
    "parity": Task(1.5, parity),
    "spiral": Task(1.8, spiral),
    "student-t": Task(2.1, student_t),
    "counts": Task(2.4, counts),
    "dropouts": Task(2.7, dropouts, unseen=True),
    "few-of-many": Task(3, few_of_many, gaussian=True),
    "hidden-sign": Task(3.3, hidden_sign),
    "digits": Task(3.6, digits),
    "laplace-noise": Task(
        3.9, partial(additive, d=4, curve=np.positive, noise=stats.laplace, turned=True), unseen=True
    ),
    "gaussian-20": Task(4.2, partial(mixed_gaussian, d=20), gaussian=True),
    "clusters": Task(4.5, clusters),
    "sine": Task(4.8, partial(additive, d=2, curve=_wave, noise=stats.norm)),
    "regimes": Task(5.1, regimes, unseen=True),
    "uniform-noise": Task(5.4, partial(additive, d=3, curve=np.positive, noise=stats.uniform)),
    "coupling-flow": Task(5.7, coupling_flow),
    "mixed-columns": Task(6, mixed_columns),
    "angles": Task(6.3, angles, unseen=True),
    "warped-gaussian": Task(6.6, warped_gaussian, gaussian=True),
    "symbols": Task(6.9, partial(symbols, d=1, k=200)),
    "random-walks": Task(7.2, random_walks, unseen=True),
    "manifold": Task(7.5, manifold),
    "noisy-bits": Task(7.8, partial(symbols, d=10, k=2)),
    "gaussian-10": Task(8, partial(gaussian, d=10), gaussian=True),
}
