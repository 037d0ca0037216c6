"""How often `effects` errs, what `decide` saves, how good `seeds_needed` is, and how long a table takes.

python benchmarks/effects_errors.py

The simulations are a vectorised twin of `effects`, which is checked against it first. Effects and margins are
in units of the spread of a paired difference.
"""

import logging
import os
import subprocess
import sys
import tempfile
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import mi_ray
from mi_ray.analysis.stats.contrasts import Contrast, VerdictRule
from mi_ray.analysis.stats.sequential import Looks

rng = np.random.default_rng(0)
SIGNS = np.array([1.0, -1.0])
TABLES = 40_000


def first_arm(usual, odd):
    """Every arm but the baseline has the odd noise. All have the same mean."""
    return lambda shape: np.concatenate([usual((shape[0], 1, shape[2])), odd(shape)[:, 1:]], axis=1)


def skewed(shape):
    return 1 - rng.exponential(size=shape)


def collapsing(shape):
    """One run in twenty loses 30 times the usual spread."""
    return rng.standard_normal(shape) - 30 * ((rng.random(shape) < 0.05) - 0.05)


NOISES = {
    "normal": rng.standard_normal,
    "normal, baseline 4 times as steady": first_arm(
        lambda shape: rng.normal(0, 0.25, shape), rng.standard_normal
    ),
    "skewed": skewed,
    "1 run in 20 collapses": collapsing,
    "skewed, but not the baseline": first_arm(rng.standard_normal, skewed),
    "collapses, but never the baseline": first_arm(rng.standard_normal, collapsing),
}


def looked_at(values, rule):
    """`values` is [tables, arms, seeds], the baseline first. Each row's verdict (+1, −1, 2 for same, 0 for
    cannot tell) at each count of seeds."""
    differences, n = values[:, 1:] - values[:, :1], np.arange(1, values.shape[2] + 1)
    mean = differences.cumsum(2) / n
    variance = np.maximum(np.square(differences).cumsum(2) - n * mean**2, 0) / np.maximum(n - 1, 1)
    reach = stats.t.isf(rule.error_at(n) / 2, n - 1) * np.sqrt(variance / n)
    return np.where(np.abs(mean) + reach <= rule.margin, 2, np.sign(mean) * (np.abs(mean) > reach)).astype(
        np.int8
    )


def decided(values, rule):
    """[tables, rows]: the verdicts, and the seeds that each took."""
    verdicts = looked_at(values, rule)
    last = values.shape[2] - 1
    stop = (
        np.where(verdicts.any(2), (verdicts != 0).argmax(2), last)
        if rule.looks
        else np.full(verdicts.shape[:2], last)
    )
    return np.take_along_axis(verdicts, stop[..., None], 2)[..., 0], stop + 1


def as_table(values):
    runs = pd.DataFrame(product(range(len(values)), range(values.shape[1])), columns=["variant", "seed"])
    return runs.assign(score=values.ravel())


def check_twin():
    codes = {"better": 1, "worse": -1, "same": 2, "cannot tell": 0}
    rule = {"metric": "score", "mode": "max", "margin": 1.0, "first_look": 3, "max_seeds": 20}
    for looks in [None, Looks(3, 20)] * 20:
        values = rng.standard_normal((1, 6, 20)) * 0.7 + np.array([0, 0, 0.5, 1, -1, 5])[:, None]
        runs = as_table(values[0]).assign(**{f"decide.{key}": each for key, each in rule.items() if looks})
        found = mi_ray.effects(runs, by="variant", metric="score", margin=1.0)
        verdicts, seeds = decided(values, VerdictRule(1.0, 5, looks=looks))
        assert found["verdict"].map(codes).tolist() == verdicts[0].tolist()
        assert found["n"].tolist() == seeds[0].tolist()


def false_alarms():
    print(f"Tables that show an effect where there is none (%), of {TABLES:,}; 5% is ±0.2")
    designs = {"3 seeds": (3, None), "10 seeds": (10, None), "decide, 3 to 20": (20, Looks(3, 20))}
    lines = {}
    for (name, noise), arms in product(NOISES.items(), (2, 3, 5, 10, 20)):
        shown = {design: [] for design in designs}
        for _ in range(10):
            values = noise((TABLES // 10, arms, 20))
            for design, (seeds, looks) in designs.items():
                verdicts, _ = decided(values[..., :seeds], VerdictRule(rows=arms - 1, looks=looks))
                shown[design].append(verdicts.any(1).mean())
        lines[name, arms] = {design: 100 * np.mean(shares) for design, shares in shown.items()}
    print(pd.DataFrame(lines).T.round(1).to_string())
    naive = looked_at(rng.standard_normal((TABLES, 2, 10)), VerdictRule())[..., 2:].any((1, 2)).mean()
    print(f"A plain t interval, looked at after seeds 3 to 10: {naive:.1%}")


def odd_tables(count=4000):
    """Through the product's own contrasts: ties, and runs that share no seed."""
    kinds = {
        "values as coarse as their spread": lambda n: [
            Contrast.paired(pair, SIGNS) for pair in rng.standard_normal((4, n, 2)).round()
        ],
        "unpaired": lambda n: [Contrast.unpaired(pair, SIGNS) for pair in rng.standard_normal((4, 2, n))],
        "unpaired, one side 4 times as steady": lambda n: [
            Contrast.unpaired(pair, SIGNS) for pair in rng.standard_normal((4, 2, n)) * [[1], [4]]
        ],
    }
    print(f"\nThe same for 4 independent rows, of {count:,} tables; 5% is ±0.7")
    for (name, make), n in product(kinds.items(), (3, 5, 10)):
        effects = VerdictRule(rows=4).judge([contrast for _ in range(count) for contrast in make(n)])
        wrong = np.reshape([each.verdict != "cannot tell" for each in effects], (count, 4)).any(1).mean()
        print(f"{name}, {n} seeds: {wrong:.1%}")


def savings(count=4000):
    """Power is the share of rows that get a right verdict."""
    lines = []
    for (large, small, absent), size, margin, most in [
        ((3, 3, 3), 0.5, 1, 50),
        ((3, 3, 3), 1, 2, 20),
        ((3, 3, 3), 1, 1, 30),
        ((3, 3, 3), 1, 0, 20),
        ((6, 2, 4), 0.5, 1, 50),
        ((6, 2, 4), 1, 2, 20),
    ]:
        truth = np.array([5] * large + [size] * small + [0] * absent)
        values = rng.standard_normal((count, len(truth) + 1, most)) / np.sqrt(2) + np.r_[0, truth][:, None]

        def power(verdicts, truth=truth, margin=margin):
            return np.mean(((verdicts == 1) & (truth > 0)) | ((verdicts == 2) & (truth < margin)))

        verdicts, seeds = decided(values, VerdictRule(margin, len(truth), looks=Looks(3, most)))
        trials = np.mean(seeds.sum(1) + seeds.max(1))  # the baseline runs as long as any row
        fixed = np.array(
            [power(each) for each in looked_at(values, VerdictRule(margin, len(truth))).transpose(2, 0, 1)]
        )
        equal = np.argmax(fixed >= power(verdicts)) + 1
        lines.append(
            {
                "large, small, absent": (large, small, absent),
                "small": size,
                "margin": margin,
                "max_seeds": most,
            }
            | {
                "power": power(verdicts),
                "fixed power": fixed[-1],
                "trials": trials / (most * values.shape[1]),
            }
            | {"equal fixed seeds": equal, "trials of that": trials / (equal * values.shape[1])}
        )
    print(
        "\n`decide` beside a fixed design of max_seeds, and beside the smallest fixed design of equal power"
    )
    print(pd.DataFrame(lines).round(3).to_string(index=False))


def seeds_needed(count=2000):
    lines = {}
    for (size, margin), rows in product(
        [(0.25, 0), (0.5, 0), (1, 0), (2, 0), (0, 0.5), (0, 1), (0.5, 1)], (1, 5)
    ):
        rule = VerdictRule(margin, rows)
        values = np.stack([np.zeros((count, 260)), rng.normal(size, 1, (count, 260))], axis=1)
        truth = np.argmax((looked_at(values, rule)[:, 0] != 0).mean(0) >= 0.8) + 1
        lines[size, margin, rows] = {"truth": truth}
        for pilot in (3, 5, 10):
            found = rule.judge([Contrast.paired(each[:, :pilot].T, -SIGNS) for each in values])
            lines[size, margin, rows][f"from {pilot} seeds"] = (
                np.median([each.seeds_needed or np.inf for each in found]) / truth
            )
    print("\nThe median `seeds_needed` over the truth")
    print(pd.DataFrame(lines).T.rename_axis(["effect", "margin", "rows"]).round(2).to_string())


def speed():
    print("\nCPU seconds of the whole command on 10,000 rows")
    for shape in [(20, 500), (2000, 5), (5000, 2)]:
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            as_table(rng.standard_normal(shape)).to_csv(file.name, index=False)
            before = os.times()
            command = [sys.executable, "-m", "mi_ray", "effects", file.name, "--margin", "0.5", "--json"]
            subprocess.run(
                command, check=True, capture_output=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
            )
            print(f"{shape[0]:,} settings × {shape[1]} seeds: {sum(os.times()[2:4]) - sum(before[2:4]):.1f}")


if __name__ == "__main__":
    logging.getLogger("mi_ray").setLevel(logging.ERROR)
    check_twin()
    for part in (false_alarms, odd_tables, savings, seeds_needed, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
