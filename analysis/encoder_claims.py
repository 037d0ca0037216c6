"""Claims about encoders. A test must be able to fail, so each is also put to the baselines and the ceiling."""

from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd

from mi_ray.analysis.bits_held import ONE_READER, READERS, has_readers, reading, rising_note
from mi_ray.analysis.claims import Claims
from mi_ray.analysis.encoders import Encoders, listed
from mi_ray.analysis.findings import Finding, Interval, by_seed, meets, paired
from mi_ray.analysis.stats.at_chance import runs_at_chance

SATURATED = 0.99  # probe accuracy from which a task has no room left
BITS_HELD = "bits held"  # in place of a column: the best and the linear reader together

Reference: TypeAlias = pd.DataFrame | float


def _at_ceiling(rows: pd.DataFrame) -> set[str]:
    means = rows.groupby("task")["accuracy"].mean()
    return set(means.index[means >= SATURATED])


def saturated_tasks(rows: pd.DataFrame, reference: pd.DataFrame, wants_gain: bool = False) -> list[str]:
    """Those with both sides at the ceiling. For a gain, it is enough that the reference is."""
    sides = [reference] if wants_gain else [side for side in (rows, reference) if len(side)]
    return [task for task in rows["task"].unique() if all(task in _at_ceiling(side) for side in sides)]


def saturation(tasks: list[str]) -> str:
    subject = f"tasks {listed(tasks)} are" if len(tasks) > 1 else f"task {tasks[0]} is"
    return f"The {subject} saturated, at {SATURATED:.0%} or more."


def without(rows: pd.DataFrame, tasks: list[str]) -> pd.DataFrame:
    return rows[~rows["task"].isin(tasks)]


def _difference(rows: pd.DataFrame, reference: Reference, column: str, scale: float) -> Interval:
    if isinstance(reference, pd.DataFrame):
        return paired(rows, reference, column, scale)
    return by_seed(rows, scale * (rows.reindex(columns=[column])[column].astype(float) - reference))


class EncoderClaims(Claims):
    def __init__(self, encoders: Encoders, report: str) -> None:
        super().__init__(encoders.study, report)
        self.encoders = encoders

    def compared(
        self,
        name: str,
        claim: str,
        published: str,
        quantity: str,
        rows: pd.DataFrame,
        reference: Reference,
        column: str = "accuracy",
        **more: Any,
    ) -> Finding:
        """The finding on `rows` minus `reference`, which is other rows or a fixed value."""
        others = reference if isinstance(reference, pd.DataFrame) else rows.iloc[:0]
        trained = self.encoders.trained  # with every task: an encoder that learned any of them has learned
        sides = trained[trained["trial_id"].isin([*rows["trial_id"], *others["trial_id"]])]
        unlearned = f"None of these encoders is better than the {self.encoders.control_name(sides)} control."
        reasons = [more.pop("untestable", ""), unlearned if self.encoders.doubt(sides) else ""]
        notes: list[str] = []
        if len(others):
            saturated = saturated_tasks(rows, others, self.rules[name].rule == "above")
        else:
            saturated = saturated_tasks(rows, self.encoders.controls_of(rows))
        if saturated and without(rows, saturated).empty:
            reasons.append(saturation(saturated))
        elif saturated:
            notes.append(f"{saturation(saturated)} That is left out.")
            rows, others = without(rows, saturated), without(others, saturated)
            reference = others if isinstance(reference, pd.DataFrame) else reference

        columns, (scale, unit) = [column], (100, "points") if column == "accuracy" else (1, "bits")
        if column == BITS_HELD and has_readers(rows) and has_readers(others):
            columns = list(READERS)
            notes += rising_note(rows, others)
        elif column == BITS_HELD:
            columns, quantity = ["mi_class_bits"], f"{quantity} (here as same-class MI)"
            more["doubt"] = more.get("doubt") or ONE_READER
        interval, linear, *_ = *(_difference(rows, reference, each, scale) for each in columns), None
        finding = self.finding(name, claim, published, quantity, interval, unit, linear=linear, **more)
        if finding.linear and finding.verdict == "cannot tell":
            words = reading(finding.interval, finding.linear, finding.margin)
            notes += [f"In words: {words}."] * (words != "cannot tell")
        if finding.verdict != "contradicted":  # a test that has failed could fail
            reasons.append(self._passed_without_training(finding, rows, reference, columns, scale))
        untestable = next(filter(None, reasons), "")
        return replace(finding, untestable=untestable, notes=tuple(notes), limited=runs_at_chance(sides))

    def _passed_without_training(
        self, finding: Finding, rows: pd.DataFrame, reference: Reference, columns: list[str], scale: float
    ) -> str:
        """Each baseline takes the place of `rows`. Its mean is enough: a doubt goes against the claim."""
        if finding.rule == "below":  # that a baseline is worse too takes nothing from a harm
            return ""

        def mean(side: Reference, column: str) -> float:
            if not isinstance(side, pd.DataFrame):
                return side
            return float(side.reindex(columns=[column])[column].astype(float).mean())

        passing = []
        for name, baseline in self.encoders.baselines_of(rows).items():
            values = [scale * (mean(baseline, column) - mean(reference, column)) for column in columns]
            if all(meets(value, finding.rule, finding.margin) for value in values):
                passing.append(f"the {name} baseline ({values[0]:+.2f} {finding.unit})")
        return f"It also holds for {listed(passing)}." if passing else ""
