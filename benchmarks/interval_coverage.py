"""How often the 95% intervals of `mi-ray correlate` hold the true value, by simulation.

python benchmarks/interval_coverage.py [--repeats 1000]
"""

import argparse
import time

import numpy as np
from scipy import stats

from mi_ray.analysis.stats import coefficients, intervals
from mi_ray.analysis.stats.correlation import independent_points, why_undefined

SIZES = (6, 12, 30, 200)
SEEDS = 3
METHODS = (
    (coefficients.pearson, intervals.pearson_interval, stats.pearsonr),
    (coefficients.kendall, intervals.kendall_interval, stats.kendalltau),
    (coefficients.spearman, intervals.spearman_interval, stats.spearmanr),
)


def normal(rng, n, rho):
    x, noise = rng.normal(size=(2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def heavy_tails(rng, n):
    return np.array(normal(rng, n, 0.6)) / np.sqrt(rng.chisquare(5, n) / 5)


def saturating(rng, n):
    x, y = normal(rng, n, 0.8)
    return x, 1 / (1 + np.exp(-2 - 1.5 * y))


def tied(rng, n):
    return np.digitize(normal(rng, n, 0.6), [-0.5, 0.5]).astype(float)


def two_families(rng, n):
    return rng.normal(size=(2, n)) + 4 * rng.integers(2, size=n)


def seeds_of_settings(rng, n):
    x, y = np.repeat(normal(rng, n, 0.6), SEEDS, axis=1) + 0.3 * rng.normal(size=(2, n * SEEDS))
    return independent_points(np.repeat(np.arange(n), SEEDS), x, y)


SHAPES = {
    "normal, r = 0": lambda rng, n: normal(rng, n, 0.0),
    "normal, r = 0.6": lambda rng, n: normal(rng, n, 0.6),
    "normal, r = 0.9": lambda rng, n: normal(rng, n, 0.9),
    "normal, r = 0.99": lambda rng, n: normal(rng, n, 0.99),
    "heavy tails (t, 5 df)": heavy_tails,
    "saturating accuracy": saturating,
    "three tied levels": tied,
    "two families of models": two_families,
    "n settings × 3 seeds": seeds_of_settings,
}


def samples(draw, rng, n, repeats):
    while repeats:
        x, y = draw(rng, n)
        if not why_undefined(x, y):
            repeats -= 1
            yield x, y


def covers(interval, truth):
    return interval.low <= truth <= interval.high


def correlation_coverage(draw, rng, repeats):
    population = draw(rng, 400_000)
    truths = [reference(*population).statistic for _, _, reference in METHODS]
    for n in SIZES:
        hits = [
            [covers(bound(of(x, y)), truth) for (of, bound, _), truth in zip(METHODS, truths, strict=True)]
            for x, y in samples(draw, rng, n, repeats)
        ]
        yield " / ".join(f"{100 * share:.0f}" for share in np.mean(hits, axis=0))


def gap_coverage(first, second, rng, repeats):
    truth = 2 / np.pi * (np.arcsin(first) - np.arcsin(second))
    for n in SIZES:
        hits = []
        for y, *noise in rng.normal(size=(repeats, 3, n)):
            metrics = [r * y + np.sqrt(1 - r**2) * e for r, e in zip((first, second), noise, strict=True)]
            hits.append(covers(intervals.kendall_gap(*metrics, y), truth))
        yield f"{100 * np.mean(hits):.0f}"


def summary_coverage(rng, repeats):
    """Seven tables of n rows, whose true correlations differ."""
    truth = np.mean(2 / np.pi * np.arcsin(np.linspace(0.3, 0.9, 10_001)))
    for n in SIZES:
        hits = []
        for rhos in rng.uniform(0.3, 0.9, size=(repeats, 7)):
            taus = np.array([coefficients.kendall(*normal(rng, n, rho)).value for rho in rhos])
            hits.append(covers(intervals.mean_interval(taus, 1), truth))
        yield f"{100 * np.mean(hits):.0f}"


def bootstrap_coverage(rng, repeats):
    """The baseline: a percentile bootstrap of Pearson's r."""
    for n in SIZES:
        hits = []
        for _ in range(repeats):
            resampled = np.array(normal(rng, n, 0.6))[:, rng.integers(n, size=(400, n))]  # [2, draws, n]
            x, y = resampled - resampled.mean(axis=2, keepdims=True)
            with np.errstate(invalid="ignore"):
                r = (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
            low, high = np.nanpercentile(r, [2.5, 97.5])
            hits.append(low <= 0.6 <= high)
        yield f"{100 * np.mean(hits):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, repeats = np.random.default_rng(options.seed), options.repeats
    rows = {name: correlation_coverage(draw, rng, repeats) for name, draw in SHAPES.items()}
    rows["lead in τ, r = 0.7 and 0.7"] = gap_coverage(0.7, 0.7, rng, repeats)
    rows["lead in τ, r = 0.95 and 0.5"] = gap_coverage(0.95, 0.5, rng, repeats)
    rows["mean τ of 7 tables"] = summary_coverage(rng, repeats)
    rows["baseline: bootstrap of r = 0.6"] = bootstrap_coverage(rng, repeats)
    print(f"Coverage in %, Pearson / Kendall / Spearman, {repeats} samples a cell\n")
    print("| Data | " + " | ".join(f"n = {n}" for n in SIZES) + " |\n|" + " --- |" * (len(SIZES) + 1))
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
