"""`estimate_mi` from 10 to 60 bits, on 10,000 rows of up to 32 × 32 columns. The target is 10% of the truth.

    python benchmarks/estimate_many_bits.py [--estimators auto copula cca rank-cca weighted-kl] [--seeds 3]

`GAUSSIANS`, `MIXTURES` and `HEAVY_TAILS` are held to the target. `HARDER` bends whole vectors, and is only
reported. `TRAPS` look like far more bits than they hold: no reading should pass the truth. Tasks whose names
end in * were not run until the estimator was finished. The truth is a closed form, a one-dimensional integral,
or for a mixture the mean of its exact log ratio over 40,000 rows.
"""

from functools import partial

import numpy as np
from estimate_peers import PEERS
from estimate_runs import Sample, parser_for, print_table, run
from estimate_tasks import LN2, additive, gaussian, hidden_sign, manifold, rotation, spiral, student_t
from scipy import special, stats

from mi_ray import MIEstimate
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.copula.estimator import with_copula

ROWS = 10_000
_BENDS = (np.cbrt, np.arcsinh, lambda v: v**3, lambda v: v + 0.4 * np.sin(2 * v), lambda v: -v * np.abs(v))
_OTHER_BENDS = (lambda v: np.where(v > 0, 5 * v, v), np.arctan, lambda v: np.exp(2 * np.arcsinh(v)))


def _with_truth(draw, bits, **options):
    return lambda rng: (*draw(rng, ROWS, bits, **options), bits)


def bent(family, bends=_BENDS):
    """Each column by a monotone map of its own."""

    def draw(rng):
        *sides, bits = family(rng)
        return *(np.stack([rng.choice(bends)(column) for column in side.T], 1) for side in sides), bits

    return draw


def mixed(family):
    """Each side by a dense linear map."""

    def draw(rng):
        *sides, bits = family(rng)
        maps = [
            rotation(rng, d) * rng.uniform(0.4, 2, d) @ rotation(rng, d)
            for d in map(len, (s.T for s in sides))
        ]
        return *map(np.matmul, sides, maps), bits

    return draw


def spectrum(rng, bits, p, q):
    """The canonical pairs hold unequal shares of the bits."""
    x, y = rng.standard_normal((ROWS, p)), rng.standard_normal((ROWS, q))
    k = min(p, q)
    rho = np.sqrt(1 - 4 ** (-bits * rng.dirichlet(np.full(k, 3))))
    y[:, :k] = rho * x[:, :k] + np.sqrt(1 - rho**2) * y[:, :k]
    return x, y, bits


def mixture(rng, d, rhos, apart, turn, dof=np.inf):
    """Parts of unequal weight, whose centres have deviation `apart`. `turn(rng, d)` relates x to y in one."""
    n, k = 4 * ROWS, len(rhos)
    weights, centres = rng.dirichlet(np.full(k, 12)), apart * rng.standard_normal((k, 2 * d))
    crosses = [rho * turn(rng, d) for rho in rhos]
    shapes = [np.block([[np.eye(d), cross], [cross.T, np.eye(d)]]) for cross in crosses]
    laws = zip(centres, shapes, rng.multinomial(n, weights), strict=True)
    z = np.vstack([stats.multivariate_t(centre, shape, dof).rvs(size, rng) for centre, shape, size in laws])

    def log_density(part):
        laws = zip(centres, shapes, strict=True)
        logs = [
            stats.multivariate_t(mean[part], shape[part, part], dof).logpdf(z[:, part])
            for mean, shape in laws
        ]
        return special.logsumexp(logs, axis=0, b=weights[:, None]).mean()

    nats = log_density(slice(None)) - log_density(slice(d)) - log_density(slice(d, None))
    z = rng.permutation(z)[:ROWS]
    return z[:, :d], z[:, d:], nats / LN2


def _same(rng, d):
    return np.eye(d)


def _signs(rng, d):
    return np.diag(rng.choice([-1.0, 1.0], d))


def shared_scale(rng, bits, d, law):
    """A Gaussian times one scale a row, drawn from `law`. The scale adds what the two radii share."""
    x, y = gaussian(rng, ROWS, bits, d)
    scales = law.ppf((np.arange(400) + 0.5) / 400)

    def entropy(k):
        """Of k uncorrelated columns, less terms that cancel."""
        squares = rng.chisquare(k, (400, 100)) * scales[:, None] ** 2
        return -special.logsumexp(
            -squares.reshape(-1, 1) / (2 * scales**2) - k * np.log(scales), axis=1
        ).mean()

    scale = rng.choice(scales, (ROWS, 1))
    return x * scale, y * scale, bits + (2 * entropy(d) - entropy(2 * d) + np.log(400)) / LN2


def coupled(rng, n, bits, d):
    """Half of the columns are shifted by a random network of the other half, twice."""
    sides = gaussian(rng, n, bits, d)
    for side in sides:
        for a, b in (np.split(np.arange(d), 2), np.split(np.arange(d), 2)[::-1]):
            side[:, b] += np.tanh(side[:, a] @ rng.normal(0, 2 / d**0.5, (d // 2, d))) @ rng.normal(
                0, 1 / d**0.5, (d, d // 2)
            )
    return sides


def shared_points(rng, k, d=32):
    """Both sides are one of k points, with faint noise of their own."""
    points = rng.standard_normal((k, d))[rng.integers(k, size=ROWS)]
    return *(points + 0.02 * rng.standard_normal((2, ROWS, d))), np.log2(k)


def points_among_gaussians(rng):
    parts = shared_points(rng, 60, 8), _with_truth(gaussian, 24, d=24)(rng)
    x, y, bits = zip(*parts, strict=True)
    return np.hstack(x), np.hstack(y), sum(bits)


def curved_copies(rng, bits, d, copies):
    """Both sides gain columns that are the same curved functions of their own first d, and so add nothing."""
    inner, outer = rng.normal(0, 1.5 / d**0.5, (d, 64)), rng.normal(0, 0.2, (64, copies))
    sides = gaussian(rng, ROWS, bits, d)
    return *(np.hstack([side, np.cos(side @ inner) @ outer]) for side in sides), bits


def shared_outliers(rng, share=0.03):
    """Independent but for a few rows, in which both sides lie far out along one line."""
    far = rng.random((ROWS, 1)) < share
    return *(rng.standard_normal((2, ROWS, 32)) + 1000 * far), stats.entropy([share, 1 - share], base=2)


def unrelated_manifolds(rng):
    x, y = manifold(rng, ROWS, 1)
    return x[:, :32], rng.permutation(y[:, :32]), 0.0


GAUSSIANS = {
    "gaussian-bent": bent(_with_truth(gaussian, 46, d=32)),
    "gaussian-dense": mixed(partial(spectrum, bits=11, p=32, q=32)),
    "gaussian-narrow-bent": bent(mixed(partial(spectrum, bits=45, p=8, q=12))),
    "gaussian-dense-bent*": bent(mixed(partial(spectrum, bits=60, p=32, q=20)), _OTHER_BENDS),
}
MIXTURES = {
    "mixture-apart-bent": bent(partial(mixture, d=32, rhos=[0.6] * 4, apart=2, turn=_signs)),
    "mixture-one-centre": partial(mixture, d=32, rhos=[-0.3, 0.5, 0.2, 0.7, 0.95], apart=0, turn=_same),
    "mixture-eight-turns-bent": bent(partial(mixture, d=32, rhos=[0.7] * 8, apart=0.3, turn=rotation)),
    "mixture-far-apart-bent": bent(mixed(partial(mixture, d=12, rhos=[0.97] * 3, apart=10, turn=rotation))),
    "mixture-dense-bent*": bent(
        mixed(partial(mixture, d=24, rhos=np.linspace(0.8, 0.97, 6), apart=1, turn=_signs)), _OTHER_BENDS
    ),
}
HEAVY_TAILS = {
    "student-3": _with_truth(student_t, 17, d=32, dof=3),
    "student-1-bent": bent(mixed(_with_truth(student_t, 40, d=16, dof=1))),
    "lognormal-scale-bent": bent(partial(shared_scale, bits=25, d=32, law=stats.lognorm(0.7))),
    "student-noise": _with_truth(additive, 24, d=16, curve=np.positive, noise=stats.t(3)),
    "laplace-scale-bent*": bent(
        mixed(partial(shared_scale, bits=12, d=20, law=stats.rayleigh())), _OTHER_BENDS
    ),
    "student-mixture*": partial(mixture, d=32, rhos=[0.85, 0.9, 0.95], apart=1, turn=rotation, dof=4),
}
HARDER = {
    "bent-then-mixed": mixed(bent(_with_truth(gaussian, 30, d=32), [np.tanh, np.exp])),
    "spiral": _with_truth(spiral, 20, d=16),
    "coupling": _with_truth(coupled, 20, d=16),
    "hidden-signs*": _with_truth(hidden_sign, 16, d=8),
}
TRAPS = {
    "shared-points": partial(shared_points, k=2000),
    "points-among-gaussians": mixed(points_among_gaussians),
    "curved-copies": partial(curved_copies, bits=48, d=16, copies=16),
    "shared-outliers": shared_outliers,
    "unrelated-manifolds": unrelated_manifolds,
    "few-curved-copies*": partial(curved_copies, bits=24, d=8, copies=3),
}


def _sample(family, seed):
    return Sample(*family(np.random.default_rng(seed)))


def copula(x, y, seed):
    """The plug-in of `auto` without the search for a bound, in a third of the time. NaN if it is withheld."""
    at_ceiling = MIEstimate(8.3, 8.3, 8.3, "lower_bound", 8.3, True, "auto")
    result = with_copula(at_ceiling, Variable(x), Variable(y), seed)
    return result.mi_bits if result.kind == "plug_in" else np.nan


ON_TARGET = GAUSSIANS | MIXTURES | HEAVY_TAILS
TASKS = {name: partial(_sample, family) for name, family in (ON_TARGET | HARDER | TRAPS).items()}

if __name__ == "__main__":
    PEERS["copula"] = copula
    peers = ["auto", "cca", "rank-cca", "weighted-kl"]
    runs = run(TASKS, parser_for(__doc__, TASKS, "results/estimate_many_bits.jsonl", peers).parse_args())
    for title, names in (("Held to the target", ON_TARGET), ("Harder maps", HARDER), ("Traps", TRAPS)):
        if runs.task.isin(names).any():
            print(title)
            print_table(runs[runs.task.isin(names)], allowed=lambda truth: max(0.1 * truth, 0.05))
