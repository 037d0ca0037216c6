"""Verdicts on published claims, by rules that are fixed before a run.

Each rule takes one difference per seed and a margin, the smallest effect that matters. Intervals and
verdicts are those of `mi_ray.effects`.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from mi_ray.analysis.stats.contrasts import Contrast, EffectVerdict, VerdictRule, effect
from mi_ray.analysis.stats.sequential import Looks
from mi_ray.config.claims import Rule

Verdict = Literal["supported", "contradicted", "cannot tell", "not testable here"]
UNTESTABLE: Verdict = "not testable here"


@dataclass(frozen=True)
class Interval:
    """A mean and its 95% interval. Where the seeds show no spread, the ends are NaN and `doubt` says why."""

    mean: float
    low: float
    high: float
    n: int
    doubt: str = ""
    units: str = "seeds"  # what `n` counts
    sides: tuple[pd.Series, ...] = field(default=(), compare=False, repr=False)  # each has one value a seed
    settings: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # those it was read from
    limit: float = math.inf  # the quantity cannot be larger in size, so nor can an end
    step: float = 0.0  # between neighbouring values, if they are as coarse as a rank correlation's

    @classmethod
    def of(cls, values: Iterable[float], baseline: pd.Series | None = None) -> "Interval":
        first = values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=float)
        sides = (first.reset_index(drop=True),) if baseline is None else (first, baseline)
        return cls(math.nan, math.nan, math.nan, 0, sides=sides).allowing_for(None)

    def allowing_for(self, looks: Looks | None, rows: int = 1) -> "Interval":
        """Widened for the looks of `decide`, and so that `rows` intervals hold together."""
        if not self.sides:
            return self
        found = effect(*self.sides, rows=rows, looks=looks)
        if self.step and found.n > 1 and math.isnan(found.low):  # equal by luck: their rounding is the spread
            rounded = Contrast(found.n, found.difference, self.step / math.sqrt(12 * found.n), found.n - 1)
            [found] = VerdictRule(rows=rows, looks=looks).judge([rounded])
        low, high = np.clip([found.low, found.high], -self.limit, self.limit).tolist()
        return replace(self, mean=found.difference, low=low, high=high, n=found.n, doubt=found.doubt)

    def read_from(self, *frames: pd.DataFrame) -> "Interval":
        return replace(
            self, settings=frozenset(name for frame in frames for name in frame.get("setting", ()))
        )

    def against(self, line: float = 0.0, margin: float = 0.0) -> EffectVerdict:
        """`better` above the line, `worse` below it, and `same` within the margin of it."""
        return str(VerdictRule(margin).verdicts(self.low - line, self.high - line))  # type: ignore[return-value]

    def text(self, unit: str = "") -> str:
        if self.n == 0:
            return "not measured"
        mean = f"{self.mean:+.2f} {unit}".rstrip()
        if math.isnan(self.low):
            return f"{mean} (one seed)" if self.n == 1 else f"{mean} ({self.n} {self.units}, no interval)"
        return f"{mean} [{self.low:+.2f}, {self.high:+.2f}], {self.n} {self.units}"


def _line(mean: float, rule: Rule, margin: float) -> tuple[float, EffectVerdict]:
    """The value that a claim is decided at, and the side of it on which the claim holds."""
    if rule == "no effect":
        return (margin, "worse") if mean > 0 else (-margin, "better")
    return (margin if rule == "above" else -margin), ("worse" if rule == "below" else "better")


def judge(interval: Interval, rule: Rule, margin: float) -> Verdict:
    """`above`: the difference exceeds the margin. `below` mirrors it. `no effect`: it lies within
    ±margin. `not below`: it exceeds −margin. A verdict needs the whole interval on one side."""
    line, wanted = _line(interval.mean, rule, margin)
    side = interval.against(line)
    holds = interval.against(0, margin) == "same" if rule == "no effect" else side == wanted
    return (
        "supported" if holds else "contradicted" if {side, wanted} == {"better", "worse"} else "cannot tell"
    )


def meets(value: float, rule: Rule, margin: float) -> bool:
    return judge(Interval(value, value, value, 1), rule, margin) == "supported"


def seeds_needed(interval: Interval, rule: Rule, margin: float, looks: Looks | None) -> int | None:
    """In all, for an 80% chance of a verdict, if the mean and the spread are as they were seen."""
    if not interval.sides:
        return None
    values, *baseline = interval.sides
    if rule == "no effect" and abs(interval.mean) < margin:  # both ends must fit
        return effect(
            values - interval.mean, *baseline, margin=margin - abs(interval.mean), looks=looks
        ).seeds_needed
    return effect(values - _line(interval.mean, rule, margin)[0], *baseline, looks=looks).seeds_needed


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
    untestable: str = ""  # why the claim could not fail, or could not hold, in this setting
    linear: Interval | None = None  # for bits held: by the linear reader, where `interval` is by the best
    notes: tuple[str, ...] = ()
    looks: Looks | None = None
    name: str = ""  # of its rule, in the sweep's `claims`
    case: str = ""  # what tells it from other findings under that rule, such as the data
    limited: str = ""  # why longer training might change the verdict

    @property
    def intervals(self) -> list[Interval]:
        return [self.interval] if self.linear is None else [self.interval, self.linear]

    @property
    def verdict(self) -> Verdict:
        """Two readers give a verdict only where they agree."""
        if self.untestable:
            return UNTESTABLE
        verdicts = {judge(each, self.rule, self.margin) for each in self.intervals}
        return verdicts.pop() if len(verdicts) == 1 and not self.doubt else "cannot tell"

    @property
    def open_intervals(self) -> list[Interval]:
        """Those that more seeds would decide."""
        if self.untestable or self.doubt:
            return []
        return [
            each for each in self.intervals if each.n and judge(each, self.rule, self.margin) == "cannot tell"
        ]

    @property
    def seeds_needed(self) -> int | None:
        needed = [seeds_needed(each, self.rule, self.margin, self.looks) for each in self.open_intervals]
        if not needed or None in needed:
            return None
        return max(self.interval.n + 1, *filter(None, needed))

    @property
    def measured(self) -> str:
        if self.linear is None:
            return self.interval.text(self.unit)
        return f"best reader {self.interval.text(self.unit)}; linear {self.linear.text(self.unit)}"

    @property
    def rule_text(self) -> str:
        margin = f"{self.margin:g} {self.unit.removesuffix('s') if self.margin == 1 else self.unit}".rstrip()
        return {
            "above": f"above +{margin}",
            "below": f"below −{margin}",
            "no effect": f"within ±{margin}",
            "not below": f"above −{margin}",
        }[self.rule] + (", by both readers" if self.linear else "")

    @property
    def remarks(self) -> str:
        """Why there is no verdict, and what else a reader of this row must know."""
        needed = f"It would take about {self.seeds_needed:,} seeds." if self.seeds_needed else ""
        reason = self.untestable or self.doubt or self.interval.doubt or needed
        return " ".join(filter(None, [reason, self.limited, *self.notes]))


def _seed_means(frame: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Rows that share a seed are averaged, never counted apart."""
    return values.astype(float).groupby(frame["seed"]).mean()


def paired(first: pd.DataFrame, second: pd.DataFrame, column: str, scale: float = 1.0) -> Interval:
    """`first` minus `second`, paired by seed."""
    if column not in first or column not in second:
        return Interval.of([])
    means = [_seed_means(frame, frame[column]) * scale for frame in (first, second)]
    return Interval.of(means[0], means[1]).read_from(first, second)


def by_seed(frame: pd.DataFrame, values: pd.Series) -> Interval:
    """The interval of a quantity that is already a difference, averaged within each seed."""
    return Interval.of(_seed_means(frame, values)).read_from(frame)
