"""From one number a seed to a difference, its interval, its verdict and the seeds that it needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtri, nctdtr, stdtrit

from mi_ray.analysis.stats.sequential import Looks
from mi_ray.errors import InputError
from mi_ray.intervals import LEVEL

EffectVerdict = Literal["better", "worse", "same", "cannot tell"]
OPEN: EffectVerdict = "cannot tell"
POWER = 0.8
MOST_SEEDS = 100_000
FEWEST_FOR_WELCH = 5  # with fewer runs on a side, Welch's degrees of freedom can err several times too often
_NOISE_IN_SIZE = 0.3  # squared errors. Less than 1, which is right for the mean: this is for the median
_ROUNDING = 1e-12  # of the values' size: a smaller spread is floating-point noise


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of means. Where nothing shows how it varies, `error` is NaN and `doubt` says why."""

    n: int
    difference: float
    error: float = math.nan  # the standard error
    df: float = math.nan
    doubt: str = ""
    note: str = ""  # how the error was found, if not from the spread

    @classmethod
    def paired(cls, values: np.ndarray, weights: np.ndarray) -> "Contrast":
        """`values` is [seeds, settings], without gaps."""
        differences, n = values @ weights, len(values)
        if n < 2:
            return cls._without_spread(n, differences[0] if n else math.nan)
        spread, noise = differences.std(ddof=1), _ROUNDING * np.abs(values).max()
        note = ""
        if spread <= noise:
            if np.ptp(values, axis=0).max() <= noise:
                return cls._without_spread(n, differences.mean())
            # Equal differences are luck among coarse values. Their rounding alone would give this spread.
            gaps = np.diff(np.sort(values, axis=None))
            spread = gaps[gaps > noise].min(initial=np.ptp(values)) * math.sqrt(weights @ weights / 12)
            note = "Every seed gives the same difference, so the interval is that of the values' rounding."
        return cls(n, float(differences.mean()), float(spread / math.sqrt(n)), n - 1, note=note)

    @classmethod
    def unpaired(cls, samples: Sequence[np.ndarray], weights: np.ndarray) -> "Contrast":
        """Welch's contrast of independent samples, each with its own spread. `n` is the smallest's size."""
        counts = np.array([len(sample) for sample in samples])
        n = int(counts.min())
        difference = float(weights @ [sample.mean() for sample in samples]) if n else math.nan
        if n < 2:
            return cls._without_spread(n, difference)
        parts = weights**2 * [sample.var(ddof=1) for sample in samples] / counts
        if math.sqrt(parts.sum()) <= _ROUNDING * max(np.abs(sample).max() for sample in samples):
            return cls._without_spread(n, difference)
        welch = parts.sum() ** 2 / np.sum(parts**2 / (counts - 1))
        return cls(n, difference, math.sqrt(parts.sum()), float(welch) if n >= FEWEST_FOR_WELCH else n - 1)

    @classmethod
    def _without_spread(cls, n: int, difference: float) -> "Contrast":
        doubts = ("There is no run to compare.", "One seed can never tell.")
        same = "Every seed gives the same values, so their spread says nothing."
        return cls(n, float(difference), doubt=doubts[n] if n < 2 else same)


@dataclass(frozen=True)
class Effect:
    """A judged difference. Without an interval, `low` and `high` are NaN and `doubt` says why."""

    n: int
    difference: float
    low: float
    high: float
    verdict: EffectVerdict
    seeds_needed: int | None  # in all, for 80% power
    doubt: str = ""
    note: str = ""


@dataclass(frozen=True)
class VerdictRule:
    """What is fixed before a look at the data. The 95% holds for `rows` intervals together (Bonferroni)."""

    margin: float = 0.0
    rows: int = 1
    lower_is_better: bool = False
    looks: Looks | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.margin < math.inf:
            raise InputError(f"The margin must be 0 or more, in the metric's own unit, not {self.margin}.")

    def error_at(self, seeds: np.ndarray) -> np.ndarray:
        """The chance with which one row's t interval may miss, at each count of seeds."""
        error = (1 - LEVEL) / max(self.rows, 1)
        return self.looks.error_at(seeds, error) if self.looks else np.full(np.shape(seeds), error)

    def verdicts(self, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
        above, below = ("worse", "better") if self.lower_is_better else ("better", "worse")
        inside = (-self.margin <= low) & (high <= self.margin)
        return np.select([inside, low > 0, high < 0], ["same", above, below], OPEN)

    def judge(self, contrasts: Sequence[Contrast]) -> list[Effect]:
        n = np.array([each.n for each in contrasts], dtype=int)
        numbers = [(each.difference, each.error, each.df) for each in contrasts]
        difference, error, df = np.array(numbers, dtype=float).reshape(-1, 3).T
        reach = -stdtrit(df, self.error_at(n) / 2) * error
        low, high = difference - reach, difference + reach
        verdicts = self.verdicts(low, high)
        needed = self._seeds_needed(np.abs(difference), error, n, df)
        needed = np.where(verdicts == OPEN, np.maximum(needed, n + 1), needed)
        early = f"The first look is at {self.looks.first} seeds." if self.looks else ""
        judged = zip(contrasts, low.tolist(), high.tolist(), verdicts.tolist(), needed.tolist(), strict=True)
        return [
            Effect(
                each.n,
                each.difference,
                lowest,
                highest,
                verdict,
                int(seeds) if seeds <= MOST_SEEDS else None,
                each.doubt or (early if math.isnan(lowest) else ""),
                each.note,
            )
            for each, lowest, highest, verdict, seeds in judged
        ]

    def _seeds_needed(
        self, size: np.ndarray, error: np.ndarray, seen: np.ndarray, df: np.ndarray
    ) -> np.ndarray:
        """The fewest seeds whose interval excludes 0, or fits the margin, with the chance `POWER`.

        A few seeds tend to show too small a spread and too large a size, so both are corrected first.
        """

        def beyond(critical: np.ndarray, df: np.ndarray, shift: np.ndarray) -> np.ndarray:
            below = nctdtr(df, shift, critical)  # NaN far out in a tail
            return np.where(np.isnan(below), shift > critical, 1 - below)

        known = np.isfinite(error)
        size, error, seen, df = size[known], error[known], seen[known], df[known]
        spread, df_per_seed = error * np.sqrt(seen * df / chdtri(df, 0.5)), df / (seen - 1)  # median-unbiased
        shrunk = np.sqrt(np.maximum(size**2 - _NOISE_IN_SIZE * error**2, size**2 / 2))
        short = np.full(len(size), self.looks.first - 1 if self.looks else 1)
        enough = np.full(len(size), MOST_SEEDS + 1)
        while (searching := enough - short > 1).any():
            n = np.clip(np.sqrt(short * enough).astype(int), short + 1, enough)
            df, scale = (n - 1) * df_per_seed, np.sqrt(n) / spread
            critical = -stdtrit(df, self.error_at(n) / 2)
            power = beyond(critical, df, shrunk * scale)
            if self.margin:  # the two verdicts exclude each other until one of them is certain
                ends = [beyond(critical, df, (self.margin + side * size) * scale) for side in (-1, 1)]
                power += np.maximum(ends[0] + ends[1] - 1, 0) * (size < self.margin)
            enough = np.where(searching & (power >= POWER), n, enough)
            short = np.where(searching & (power < POWER), n, short)
        needed = np.full(len(known), math.inf)
        needed[known] = enough
        return needed

    def in_sequence(self, values: np.ndarray, weights: np.ndarray, stops: bool = True) -> Effect:
        """A row at the first look that decides it, if it `stops`; else at its last. `values` is [seeds, settings]."""
        first = min(self.looks.first, len(values)) if self.looks and stops else len(values)
        effects = self.judge([Contrast.paired(values[:n], weights) for n in range(first, len(values) + 1)])
        return next((each for each in effects if each.verdict != OPEN), effects[-1])


def effect(
    values: ArrayLike,
    baseline: ArrayLike | None = None,
    *,
    margin: float = 0.0,
    rows: int = 1,
    lower_is_better: bool = False,
    looks: Looks | None = None,
) -> Effect:
    """Judges any quantity that has one value a seed, by the rule that judges each row of `mi_ray.effects`.

    Args:
        values: One number a seed. Without `baseline`, each is a difference already.
        baseline: The numbers to subtract. Two pandas Series are paired by their index, else by position.
            A pair with a gap or an infinity is dropped.
        margin: The smallest difference that matters. An interval inside ±margin is `same`.
        rows: How many such intervals are read together; the 95% holds for them all at once.
        lower_is_better: Whether a negative difference is `better`.
        looks: For seeds that were added until a verdict came, when that was looked for.

    Returns:
        An `Effect`: `n`, `difference`, `low`, `high`, `verdict`, `seeds_needed` and `doubt`.

    Example:
        >>> from mi_ray.analysis import effect
        >>> found = effect([0.71, 0.74, 0.69, 0.73], [0.80, 0.82, 0.79, 0.81], margin=0.01)
        >>> found.verdict, round(found.low, 3), round(found.high, 3)
        ('worse', -0.103, -0.072)
    """
    sides = [pd.Series(side, dtype=float) for side in (values, baseline) if side is not None]
    if not all(side.index.is_unique for side in sides):
        raise InputError("A seed has several values. Average them first: they are not independent.")
    table = pd.concat(sides, axis=1).to_numpy()
    contrast = Contrast.paired(table[np.isfinite(table).all(axis=1)], np.array([1.0, -1.0])[: len(sides)])
    return VerdictRule(margin, rows, lower_is_better, looks).judge([contrast])[0]
