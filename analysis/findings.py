"""Verdicts on published claims, by rules that are fixed before a run.

Each rule takes one difference per seed and a margin, the smallest effect that matters.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from mi_ray.intervals import t_interval

Verdict = Literal["supported", "contradicted", "cannot tell"]
Rule = Literal["above", "below", "no effect", "not below"]

ACCURACY_MARGIN = 1.0  # percentage points
BITS_MARGIN = 0.1


@dataclass(frozen=True)
class Interval:
    """A mean and its 95% t interval. With fewer than two values the ends are NaN."""

    mean: float
    low: float
    high: float
    n: int

    @classmethod
    def of(cls, values: Iterable[float]) -> "Interval":
        sample = [value for value in values if not math.isnan(value)]
        return cls(*t_interval(sample), len(sample))

    def text(self, unit: str = "") -> str:
        if self.n == 0:
            return "not measured"
        mean = f"{self.mean:+.2f} {unit}".rstrip()
        return (
            f"{mean} (one seed)"
            if self.n == 1
            else f"{mean} [{self.low:+.2f}, {self.high:+.2f}], {self.n} seeds"
        )


def judge(interval: Interval, rule: Rule, margin: float) -> Verdict:
    """`above`: the difference exceeds the margin. `below` mirrors it. `no effect`: it lies within
    ±margin. `not below`: it exceeds −margin. A verdict needs the whole interval on one side."""
    low, high = (-interval.high, -interval.low) if rule == "below" else (interval.low, interval.high)
    if rule == "no effect":
        holds, fails = -margin < low and high < margin, low > margin or high < -margin
    else:
        line = -margin if rule == "not below" else margin
        holds, fails = low > line, high < line
    return "supported" if holds else "contradicted" if fails else "cannot tell"


@dataclass(frozen=True)
class Finding:
    claim: str
    published: str  # the paper's figure, and where it stands
    quantity: str  # the difference that is tested, in words
    interval: Interval
    rule: Rule
    margin: float
    unit: str
    doubt: str = ""  # why this run cannot speak to the claim, whatever the interval says

    @property
    def verdict(self) -> Verdict:
        return "cannot tell" if self.doubt else judge(self.interval, self.rule, self.margin)

    @property
    def measured(self) -> str:
        return self.interval.text(self.unit)

    @property
    def rule_text(self) -> str:
        margin = f"{self.margin:g} {self.unit}".rstrip()
        return {
            "above": f"above +{margin}",
            "below": f"below −{margin}",
            "no effect": f"within ±{margin}",
            "not below": f"above −{margin}",
        }[self.rule]


def paired(first: pd.DataFrame, second: pd.DataFrame, column: str, scale: float = 1.0) -> Interval:
    """`first` minus `second`, paired by seed. Rows that share a seed are averaged, never counted apart."""
    if column not in first or column not in second:
        return Interval.of([])
    means = [frame[column].astype(float).groupby(frame["seed"]).mean() for frame in (first, second)]
    return Interval.of((means[0] - means[1]) * scale)


def by_seed(frame: pd.DataFrame, values: pd.Series) -> Interval:
    """The interval of a quantity that is already a difference, averaged within each seed."""
    return Interval.of(values.astype(float).groupby(frame["seed"]).mean())
