"""Grouped rows, series and conditioning with known MI, for `estimate_designs.py`.

Each family maps (rng, rows, rho) to a `Sample`, whose MI is 0 when rho is 0. The truth is a closed form or a
one-dimensional integral: a map of x that can be inverted once z is known leaves I(x; y | z) unchanged.
The families in `UNSEEN` were never run while the estimator was developed.
"""

import numpy as np
from estimate_runs import Sample
from scipy import signal, special, stats

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def gaussian_bits(rho, width=1):
    return -width / 2 * np.log2(1 - np.square(rho))


def coin_bits(chance):
    return (special.entr(chance) + special.entr(1 - chance)) / np.log(2)


def shift_bits(shift, share=0.5):
    """I(N(0, 1) ± shift; the sign), where + has that share."""
    odds = special.logit(share) + 2 * shift * (NODES + np.array([[shift], [-shift]]))
    return coin_bits(share) - np.array([share, 1 - share]) @ coin_bits(special.expit(odds)) @ WEIGHTS


def pair(draw, rho):
    x = draw()
    return x, rho * x + np.sqrt(1 - rho**2) * draw()


def white_pair(rng, n, width, rho):
    return pair(lambda: rng.standard_normal((n, width)), rho)


def uneven(rng, n, count):
    """Group numbers, with sizes that differ about tenfold."""
    shares = rng.lognormal(0, 0.7, count)
    return rng.choice(count, n, p=shares / shares.sum())


def of_subjects(rng, groups, width, share):
    """Standard normal rows, with that share of their variance between subjects."""
    between = rng.standard_normal((groups.max() + 1, width))[groups]
    return np.sqrt(share) * between + np.sqrt(1 - share) * rng.standard_normal(between.shape)


def series(rng, n, width, memory):
    """Stationary AR(1), with standard normal rows."""
    steps = rng.standard_normal((n, width))
    steps[1:] *= np.sqrt(1 - memory**2)
    return signal.lfilter([1], [1, -memory], steps, axis=0)


# Groups


def subject_effects(rng, n, rho):
    groups = np.arange(n) // 10
    x, y = pair(lambda: of_subjects(rng, groups, 3, 0.8), 0.8 * rho)
    return Sample(x, y, gaussian_bits(0.8 * rho, 3), {"groups": groups})


def fingerprints(rng, n, rho):
    """Few subjects, whom four columns of each side identify; the dependence is in a fifth."""
    groups = uneven(rng, n, min(40, n // 10))
    x, y = (np.hstack([side, of_subjects(rng, groups, 4, 0.95)]) for side in white_pair(rng, n, 1, rho))
    return Sample(x, np.sinh(y), gaussian_bits(rho), {"groups": groups})


def constant_subjects(rng, n, rho):
    groups = uneven(rng, n, n // 5)
    x, y = white_pair(rng, n, 1, rho)
    return Sample(x[groups], np.exp(y[groups]), gaussian_bits(rho), {"groups": groups})


def diagnosis(rng, n, rho):
    """One label a subject."""
    groups = np.arange(n) // 6
    labels, x = (rng.permutation(groups.max() + 1) % 2)[groups], of_subjects(rng, groups, 8, 0.8)
    x[:, 0] += 1.25 * rho * (2 * labels - 1)
    return Sample(x, None, shift_bits(1.25 * rho), {"labels": labels, "groups": groups})


def folded_subjects(rng, n, rho):
    """x is a magnitude with a random sign, so that nothing is linear."""
    groups = uneven(rng, n, n // 12)
    x, y = pair(lambda: of_subjects(rng, groups, 2, 0.5), rho)
    x = special.ndtr(x) * rng.choice([-1, 1], x.shape)
    return Sample(x, y, gaussian_bits(rho, 2), {"groups": groups})


# Series


def autoregressive(rng, n, rho):
    x, y = pair(lambda: series(rng, n, 2, 0.9), rho)
    return Sample(x, y**3, gaussian_bits(rho, 2), {"ordered": True})


def slow_beside_fast(rng, n, rho):
    x, y = (np.hstack([side, series(rng, n, 2, 0.995)]) for side in white_pair(rng, n, 1, rho))
    return Sample(x, y, gaussian_bits(rho), {"ordered": True})


def random_walks(rng, n, rho):
    """Unrelated, whatever rho."""
    return Sample(*rng.standard_normal((2, n, 3)).cumsum(1), 0.0, {"ordered": True})


def regimes(rng, n, rho):
    """Labels that switch every 20 rows on average."""
    labels, x = (rng.random(n) < 0.05).cumsum() % 2, series(rng, n, 4, 0.95)
    x[:, 0] += 1.25 * rho * (2 * labels - 1)
    return Sample(x, None, shift_bits(1.25 * rho), {"labels": labels, "ordered": True})


def noisy_oscillators(rng, n, rho):
    def draw():
        response = signal.lfilter([1], [1, -1.9, 0.95], np.eye(1, 2000)[0])
        waves = signal.lfilter([1], [1, -1.9, 0.95], rng.standard_normal(n + 2000))[2000:]
        return 0.8 * waves / np.linalg.norm(response) + 0.6 * rng.standard_normal(n)

    x, y = pair(draw, rho)
    return Sample(np.exp(x), y, gaussian_bits(rho), {"ordered": True})


# A discrete z


def shifted_sites(rng, n, rho):
    site, (x, y) = rng.integers(5, size=n), white_pair(rng, n, 2, rho)
    scale, shift = rng.lognormal(0, 0.7, (5, 1))[site], 20 * rng.standard_normal((5, 2))[site]
    return Sample(x * scale + shift, y * scale + shift, gaussian_bits(rho, 2), {"given": site})


def sites_that_disagree(rng, n, rho):
    site = rng.integers(4, size=n)
    rhos = rho * np.array([1, -1, 0.5, 0])
    x, y = white_pair(rng, n, 2, rhos[site, None])
    return Sample(x + site[:, None], y, gaussian_bits(rhos, 2).mean(), {"given": site})


def small_strata(rng, n, rho):
    stratum, (x, y) = rng.integers(n // 10, size=n), white_pair(rng, n, 1, rho)
    shift = 3 * rng.standard_normal((n, 1))[stratum]
    return Sample(x + shift, y - shift, gaussian_bits(rho), {"given": stratum})


def parity(rng, n, rho):
    """A common effect: x and y are independent coins, and z is their noisy sum."""
    x, y = rng.integers(2, size=(2, n))
    z = x ^ y ^ (rng.random(n) < (1 - rho) / 2)
    return Sample(x, y, 1 - coin_bits((1 - rho) / 2), {"given": z})


def labels_beyond_site(rng, n, rho):
    site, shares = rng.integers(4, size=n), np.array([0.1, 0.3, 0.6, 0.9])
    labels = (rng.random(n) < shares[site]).astype(int)
    x = rng.standard_normal((n, 8)) + 3 * rng.standard_normal((4, 8))[site]
    x[:, 0] += 1.25 * rho * (2 * labels - 1)
    bits = np.mean([shift_bits(1.25 * rho, share) for share in shares])
    return Sample(x, None, bits, {"labels": labels, "given": site})


def warped_sites(rng, n, rho):
    """Twelve sites of uneven size, each with its own curve."""
    site, (x, y) = uneven(rng, n, 12), white_pair(rng, n, 1, rho)
    bend = rng.uniform(-1, 1, (12, 1))[site]
    x, y = np.expm1(bend * x) / bend + 4 * bend, np.exp(y / 2 + 2 * bend)
    return Sample(x, y, gaussian_bits(rho), {"given": np.char.add("site ", site.astype(str))})


# A continuous z


def curved_cause(rng, n, rho):
    z, (x, y) = rng.standard_normal((n, 1)), white_pair(rng, n, 1, rho)
    width = np.exp(z / 2)
    return Sample(5 * np.sin(2 * z) + width * x, 3 * z**2 + width * y, gaussian_bits(rho), {"given": z})


def many_causes(rng, n, rho):
    z, (x, y) = rng.standard_normal((n, 5)), white_pair(rng, n, 2, rho)
    cause = 2 * np.column_stack([np.tanh(z.sum(1)) + z[:, 0] * z[:, 1], np.abs(z[:, 2]) + 10 * z[:, 3]])
    return Sample(x + cause, y + cause, gaussian_bits(rho, 2), {"given": z})


def common_effect(rng, n, rho):
    """x and y are independent; given their noisy sum, their correlation is −rho."""
    x, y, noise = rng.standard_normal((3, n))
    z = np.sqrt(rho) * (x + y) + np.sqrt(1 - rho) * noise
    return Sample(x**3, y, gaussian_bits(rho), {"given": z})


def turning_correlation(rng, n, rho):
    z = rng.standard_normal((n, 1))
    x, y = white_pair(rng, n, 1, rho * np.tanh(2 * z))
    return Sample(x + z, y + z, gaussian_bits(rho * np.tanh(2 * NODES)) @ WEIGHTS, {"given": z})


def labels_beyond_baseline(rng, n, rho):
    """x holds a noisy copy of the baseline's 16 features, and one that is new."""
    z, new = rng.standard_normal((n, 16)), rng.standard_normal(n)
    labels = (rng.random(n) < special.expit(z.sum(1) / 2 + 4 * rho * new)).astype(int)
    x = np.column_stack([z + 0.3 * rng.standard_normal(z.shape), new])
    chances = special.expit(2 * NODES[:, None] + 4 * rho * NODES)
    bits = (coin_bits(chances @ WEIGHTS) - coin_bits(chances) @ WEIGHTS) @ WEIGHTS
    return Sample(x, None, bits, {"labels": labels, "given": z})


def bent_after_the_cause(rng, n, rho):
    z, (x, y) = rng.uniform(-2, 2, (n, 2)), white_pair(rng, n, 1, rho)
    cause = 3 * np.cos(np.linalg.norm(z, axis=1, keepdims=True) * 2)
    return Sample(np.exp((x + cause) / 2), (y + cause + z[:, :1]) ** 3, gaussian_bits(rho), {"given": z})


def coins_with_a_cause(rng, n, rho):
    """y copies x with the chance rho, and is otherwise a second coin with the same bias."""
    z = rng.standard_normal(n)
    x, other = rng.random((2, n)) < special.expit(2 * z)
    chance = special.expit(2 * NODES)
    left = chance * coin_bits(rho + (1 - rho) * chance) + (1 - chance) * coin_bits((1 - rho) * chance)
    return Sample(
        x, np.where(rng.random(n) < rho, x, other), (coin_bits(chance) - left) @ WEIGHTS, {"given": z}
    )


# Several at once


def subjects_in_sites(rng, n, rho):
    groups = np.arange(n) // 8
    x, y = pair(lambda: of_subjects(rng, groups, 2, 0.6), rho)
    site = groups % 3
    shift = 5 * site[:, None]
    return Sample(x + shift, y + shift, gaussian_bits(rho, 2), {"groups": groups, "given": site})


def series_with_a_driver(rng, n, rho):
    z, (x, y) = series(rng, n, 1, 0.98), pair(lambda: series(rng, n, 1, 0.8), rho)
    return Sample(x + 3 * z, y + 2 * np.abs(z), gaussian_bits(rho), {"ordered": True, "given": z})


def series_of_subjects(rng, n, rho):
    groups = np.arange(n) // 25
    x, y = pair(lambda: 0.6 * of_subjects(rng, groups, 2, 1) + 0.8 * series(rng, n, 2, 0.9), rho)
    return Sample(x, y, gaussian_bits(rho, 2), {"groups": groups, "ordered": True})


# Independent rows: unrelated, whatever rho


def plain(rng, n, rho):
    return Sample(rng.standard_normal((n, 3)), rng.standard_t(2, (n, 2)), 0.0)


def mostly_zero(rng, n, rho):
    return Sample(*((rng.random((2, n)) < 0.25) * rng.gamma(2, 5, (2, n))), 0.0)


def counts(rng, n, rho):
    return Sample(rng.poisson(0.7, (n, 2)), stats.nbinom.rvs(2, 0.1, size=n, random_state=rng), 0.0)


def rounded_and_censored(rng, n, rho):
    return Sample(rng.standard_normal((n, 2)).round(), rng.standard_normal(n).clip(max=0.3), 0.0)


def random_labels(rng, n, rho):
    return Sample(rng.standard_normal((n, 6)), None, 0.0, {"labels": rng.choice(3, n, p=[0.7, 0.2, 0.1])})


KINDS = {
    "groups": [subject_effects, fingerprints, constant_subjects, diagnosis, folded_subjects],
    "ordered": [autoregressive, slow_beside_fast, random_walks, regimes, noisy_oscillators],
    "discrete z": [
        shifted_sites,
        sites_that_disagree,
        small_strata,
        parity,
        labels_beyond_site,
        warped_sites,
    ],
    "continuous z": [
        curved_cause,
        many_causes,
        common_effect,
        turning_correlation,
        labels_beyond_baseline,
        bent_after_the_cause,
        coins_with_a_cause,
    ],
    "combined": [subjects_in_sites, series_with_a_driver, series_of_subjects],
    "independent rows": [plain, mostly_zero, counts, rounded_and_censored, random_labels],
}
UNSEEN = {
    folded_subjects,
    noisy_oscillators,
    warped_sites,
    bent_after_the_cause,
    coins_with_a_cause,
    series_of_subjects,
}
