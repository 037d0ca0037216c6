"""Pairs of known MI with 200 to 250 rows and 1 to 4 columns a side, for `estimate_few_rows.py`.

Truths are closed forms or integrals on a grid, as in `estimate_tasks.py`, many of whose families recur here.
"""

from functools import cache, partial

import estimate_tasks as families
import numpy as np
from estimate_tasks import LN2, Task, _entropy, _noise_scale, _solve, gaussian, rotation
from scipy import signal, special, stats


def _turned(side, speed):
    plane = (side[:, :2] @ [1, 1j]) * np.exp(1j * speed * (side**2).sum(axis=1))
    return np.column_stack([plane.real, plane.imag, side[:, 2:]])


def spiral_of_x(rng, n, bits, d=2):
    x, y = gaussian(rng, n, bits, d)
    return _turned(x, 1 / d), y


def two_spirals(rng, n, bits):
    return [_turned(side, 0.3) for side in gaussian(rng, n, bits, 2)]


def bent(rng, n, bits, d):
    x, y = gaussian(rng, n, bits, d)
    return np.exp(2 * x), y**3


def one_of_four(rng, n, bits):
    x, y = families.additive(rng, n, bits, 1, np.square, stats.norm)
    return [np.hstack([side, rng.standard_normal((n, 3))]) for side in (x, y)]


def unrelated(rng, n, bits, d):
    scales = rng.chisquare(2, (2, n, 1)) ** -0.5
    return rng.standard_normal((2, n, d)) * scales


def ring(rng, n, bits):
    """A point on a circle, plus Gaussian noise: its density is a Bessel function of the radius."""
    grid = np.linspace(-3, 3, 601)
    radius = np.hypot(grid, grid[:, None])

    def bits_at(width):
        table = np.exp(-((radius - 1) ** 2) / (2 * width**2)) * special.i0e(radius / width**2)
        return 2 * _entropy(table.sum(axis=0) / table.sum()) - _entropy(table / table.sum())

    angle = rng.uniform(0, 2 * np.pi, (n, 1))
    return np.array([np.cos(angle), np.sin(angle)]) + _solve(bits_at, bits, 0.03, 0.5) * rng.normal(
        size=(2, n, 1)
    )


def checkerboard(rng, n, bits):
    """Four squares a side; the parities of the squares are the two ends of a noisy bit."""
    return [
        2 * rng.integers(2, size=(n, 1)) + side + rng.random((n, 1))
        for side in families.symbols(rng, n, bits, 1, 2)
    ]


def _product(u):
    """The quantiles of a product of two uniform variables on (−1, 1), at the chances (u + 1) / 2."""
    sizes = np.linspace(1e-9, 1, 10_001)
    return np.sign(u) * np.interp(np.abs(u), sizes * (1 - np.log(sizes)), sizes)


def product(rng, n, bits):
    x = rng.uniform(-1, 1, (n, 3))
    return x, x[:, :1] * x[:, 1:2] + _noise_scale(_product, stats.norm, bits) * rng.standard_normal((n, 1))


def _length(u):
    return stats.chi(3).ppf(np.linspace(1e-6, 1 - 1e-6, 20_001))[np.rint((u + 1) * 10_000).astype(int)]


def length(rng, n, bits):
    x = rng.standard_normal((n, 3))
    noise = _noise_scale(_length, stats.norm, bits) * rng.standard_normal((n, 1))
    return x, np.linalg.norm(x, axis=1, keepdims=True) + noise


def two_lines(rng, n, bits):
    """y = x ± 1, plus noise."""
    edges = np.linspace(-12, 12, 2**13 + 1)

    def bits_at(width):
        noise = np.diff(stats.norm.cdf(edges, 1, width) + stats.norm.cdf(edges, -1, width)) / 2
        return _entropy(signal.fftconvolve(np.diff(stats.norm.cdf(edges)), noise).clip(0)) - _entropy(noise)

    x = rng.standard_normal((n, 1))
    return x, x + rng.choice([-1, 1], (n, 1)) + _solve(bits_at, bits, 0.02, 2) * rng.standard_normal((n, 1))


def wiggly(rng, n, bits):
    x, y = gaussian(rng, n, bits, 3)
    return x + 0.4 * np.sin(x) + 0.2 * np.sin(1.7 * x + 1) + 0.03 * np.sin(3.3 * x), y * np.abs(y) ** 0.5


def blobs(rng, n, bits):
    """Six clusters a side, in 2 and in 3 columns, mostly matched."""
    centres = 9 * np.array([[0, 0], [1, 0], [0, 1], [1, 1], [2, 0], [2, 1]])
    x, y = (
        centres[side[:, 0]] + rng.standard_normal((n, 2)) for side in families.symbols(rng, n, bits, 1, 6)
    )
    return x, np.column_stack([y, rng.standard_normal(n)]) @ rotation(rng, 3)


def _knot(t):
    return np.column_stack([np.sin(2 * t), np.cos(3 * t), np.sin(5 * t + 1)])


@cache
def _knot_noise(bits):
    """By Monte Carlo over the noise, with 20,000 draws."""
    curve = _knot(np.linspace(0, 2 * np.pi, 400, endpoint=False))
    noise, own = np.random.default_rng(0).standard_normal((20_000, 3)), np.tile(curve, (50, 1))

    def bits_at(width):
        y = own + width * noise
        apart = (y**2).sum(1)[:, None] - 2 * y @ curve.T + (curve**2).sum(1)
        return np.mean(-(noise**2).sum(1) / 2 - np.log(np.exp(-apart / (2 * width**2)).mean(1))) / LN2

    return _solve(bits_at, bits, 0.1, 1.5)


def knot(rng, n, bits):
    """Every column of y repeats some of what the others say about x."""
    t = rng.uniform(0, 2 * np.pi, n)
    return t[:, None], _knot(t) + _knot_noise(bits) * rng.standard_normal((n, 3))


def _additive(d, curve, noise, **options):
    return partial(families.additive, d=d, curve=curve, noise=noise, **options)


TASKS = {
    "unrelated-1": Task(0, partial(unrelated, d=1)),
    "unrelated-4": Task(0, partial(unrelated, d=4)),
    "weak-gaussian-2": Task(0.25, partial(families.mixed_gaussian, d=2)),
    "gaussian-1": Task(0.6, partial(gaussian, d=1)),
    "gaussian-4": Task(1.5, partial(families.mixed_gaussian, d=4)),
    "bent-3": Task(3, partial(bent, d=3)),
    "spiral-of-x-2": Task(1.474, spiral_of_x),
    "spiral-of-x-4": Task(2, partial(spiral_of_x, d=4)),
    "two-spirals-2": Task(1.2, two_spirals),
    "two-spirals-3": Task(1.8, families.spiral),
    "coupling-flow-4": Task(2, families.coupling_flow),
    "sine-1": Task(1.5, _additive(1, families._wave, stats.norm)),
    "sine-3": Task(3, _additive(3, families._wave, stats.norm)),
    "uniform-noise-2": Task(2, _additive(2, np.positive, stats.uniform)),
    "one-of-four": Task(0.8, one_of_four),
    "hidden-sign-1": Task(0.8, partial(families.hidden_sign, d=1)),
    "hidden-sign-2": Task(1.6, partial(families.hidden_sign, d=2)),
    "ring": Task(0.6, ring),
    "student-t-2": Task(0.7, partial(families.student_t, d=2)),
    "student-t-4": Task(1.5, partial(families.student_t, d=4, dof=3)),
    "changing-width-1": Task(0.5, partial(families.changing_width, d=1)),
    "changing-width-3": Task(1.2, families.changing_width),
    "parity": Task(0.7, partial(families.parity, d=1)),
    "swiss-roll": Task(1.2, families.swiss_roll, unseen=True),
    "cauchy-noise-2": Task(1.5, families.cauchy, unseen=True),
    "laplace-noise-3": Task(2, _additive(3, np.positive, stats.laplace, turned=True), unseen=True),
    "angles-2": Task(2, partial(families.angles, d=2)),
    "checkerboard": Task(0.7, checkerboard, unseen=True),
    "product": Task(1, product, unseen=True),
    "length": Task(1.2, length, unseen=True),
    "two-lines": Task(0.9, two_lines, unseen=True),
    "wiggly-3": Task(1, wiggly, unseen=True),
    "blobs": Task(1.6, blobs, unseen=True),
    "knot": Task(1.5, knot, unseen=True),
}
