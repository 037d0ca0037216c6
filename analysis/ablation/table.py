"""`effects`: each setting against its baseline, with an interval that holds for the whole table."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from mi_ray.analysis.ablation.rows import EffectRow, compared, in_sequence, lay_out
from mi_ray.analysis.ablation.runs import RunTable, read_runs
from mi_ray.analysis.merging import merged_table
from mi_ray.analysis.stats import columns
from mi_ray.analysis.stats.contrasts import Effect, VerdictRule
from mi_ray.analysis.stats.sequential import Looks
from mi_ray.config.description import SHARE, Measure
from mi_ray.errors import InputError
from mi_ray.tables.table import column_key

logger = logging.getLogger("mi_ray")

_SATURATED = 0.995


@dataclass(frozen=True)
class EffectsQuestion:
    """The arguments of `effects`. What is unset comes from the sweep's `decide`, or else from the table."""

    by: Sequence[str] = ()
    baseline: Sequence[str] = ()
    metric: str | None = None
    seed: str | None = None
    task: str | None = None
    margin: float | None = None
    lower_is_better: bool | None = None


@dataclass
class EffectsTable:
    runs: RunTable
    rule: VerdictRule
    measure: Measure | None
    rows: list[EffectRow]
    effects: list[Effect]
    means: list[float]
    remarks: list[str]  # one for each row

    @property
    def is_share(self) -> bool:
        return self.measure is not None and self.measure.unit == SHARE

    @cached_property
    def in_percent(self) -> bool:
        """Whether the values are fractions, which people read as percentages. A user's table may hold 94.4."""
        return self.is_share and not any(abs(value) > 1 for value in self.runs.numbers(self.runs.values))

    @property
    def notes(self) -> list[str]:
        return self.runs.notes

    @property
    def warnings(self) -> list[str]:
        """The table's own, and each distinct remark with the rows that it is about."""
        about: dict[str, list[str]] = {}
        for row, remark in zip(self.rows, self.remarks, strict=True):
            about.setdefault(remark, []).append(row.setting)
        about.pop("", None)
        return self.runs.warnings + [
            f"{'; '.join(names[:4])}{f' and {len(names) - 4} more' if names[4:] else ''}: {remark}"
            for remark, names in list(about.items())[:10]
        ]

    def frame(self) -> pd.DataFrame:
        lines = [
            (row.setting, found.n, mean, found.difference, found.low, found.high, found.verdict)
            for row, found, mean in zip(self.rows, self.effects, self.means, strict=True)
        ]
        frame = pd.DataFrame(lines, columns=["setting", "n", "mean", "difference", "low", "high", "verdict"])
        frame["seeds_needed"] = pd.array([found.seeds_needed for found in self.effects], dtype="Int64")
        frame["baseline"] = [row.baseline for row in self.rows]
        frame["note"] = [
            f"{remark} {found.doubt}".strip()
            for remark, found in zip(self.remarks, self.effects, strict=True)
        ]
        frame.attrs = {"metric": self.runs.metric, "notes": self.notes, "warnings": self.warnings}
        return frame


def _declared(frame: pd.DataFrame) -> dict[str, Any]:
    """The `decide` rule that made these runs. Of several, one whose looks cover them all."""
    if "decide.max_seeds" not in frame or frame["decide.max_seeds"].isna().all():
        return {}
    rule = frame.filter(regex=r"^decide\.").dropna(subset="decide.max_seeds")
    first = {name.removeprefix("decide."): value for name, value in rule.iloc[0].dropna().items()}
    last = max(int(rule["decide.max_seeds"].max()), len(set(frame.get("seed", ()))))
    return first | {"looks": Looks(int(rule["decide.first_look"].min()), last)}


def _with_declared(asked: EffectsQuestion, declared: dict[str, Any], frame: pd.DataFrame) -> EffectsQuestion:
    """The rule's margin and direction hold for its own metric alone."""
    if asked.task is None and "task" in declared:
        asked = replace(asked, task=str(declared["task"]))
    if not (asked.baseline or asked.by) and "baseline" in declared:
        asked = replace(asked, baseline=[str(declared["baseline"])])
    if (metric := declared.get("metric")) not in frame or column_key(asked.metric or metric) != column_key(
        metric
    ):
        return asked
    margin = declared["margin"] if asked.margin is None else asked.margin
    lower = declared["mode"] == "min" if asked.lower_is_better is None else asked.lower_is_better
    return replace(asked, metric=metric, margin=margin, lower_is_better=lower)


def _lower_is_better(runs: RunTable, measure: Measure | None) -> bool:
    if measure is not None and measure.sign:
        return measure.sign < 0
    if runs.metric == "rmse_bits":  # of an estimator's trial
        return True
    doubt = f"A higher {runs.metric} counts as better. If a lower one is, add --lower-is-better."
    (runs.warnings if columns.sounds_lower_is_better(runs.metric) else runs.notes).append(doubt)
    return False


def effects_table(frame: pd.DataFrame, asked: EffectsQuestion | None = None) -> EffectsTable:
    declared = _declared(frame)
    asked = _with_declared(asked or EffectsQuestion(), declared, frame)
    runs = read_runs(frame, asked.by, asked.metric, asked.seed, asked.task)
    rows = lay_out(runs, asked.baseline, keys_were_named=bool(asked.by) or runs.compared != runs.keys)
    measure = columns.measure_of(runs.metric, frame) or columns.measure_of(
        runs.metric.removeprefix("val_"), frame
    )
    lower = _lower_is_better(runs, measure) if asked.lower_is_better is None else asked.lower_is_better
    rule = VerdictRule(float(asked.margin or 0), len(rows), lower, declared.get("looks"))
    if rule.looks is None:
        contrasts, means, remarks = zip(*(compared(runs, row) for row in rows), strict=True)
        table = EffectsTable(runs, rule, measure, rows, rule.judge(contrasts), list(means), list(remarks))
    else:
        table = EffectsTable(runs, rule, measure, rows, [], [], [])
        # Under its own rule a row ends where it was decided. Any other question gets all the seeds.
        _judge_in_sequence(
            table, stops=(runs.metric, rule.margin) == (declared["metric"], declared["margin"])
        )
    table.remarks = [
        f"{remark} {found.note}".strip() for remark, found in zip(table.remarks, table.effects, strict=True)
    ]
    _check(table)
    return table


def _judge_in_sequence(table: EffectsTable, stops: bool) -> None:
    for row in table.rows:
        values, remark = in_sequence(table.runs, row)
        found = table.rule.in_sequence(values, row.weights, stops)
        table.effects.append(found)
        table.means.append(float(values[: found.n, :: len(row.signs)].mean()) if found.n else math.nan)
        table.remarks.append(remark)


def _check(table: EffectsTable) -> None:
    runs = table.runs
    if table.in_percent and table.rule.margin >= 0.5:
        raise InputError(
            f"{runs.metric} runs from 0 to 1, so a margin of {table.rule.margin:g} would call anything the "
            f"same. For {table.rule.margin:g} points, give {table.rule.margin / 100:g}."
        )
    found = runs.numbers(runs.values)
    if table.is_share and not table.in_percent and min(found) <= 1 and max(found) > 10:
        runs.warnings.append(
            f"{runs.metric} runs from {min(found):g} to {max(found):g}. If that mixes fractions with percentages, "
            "write it one way."
        )
    if table.in_percent and not table.rule.lower_is_better and found and min(found) >= _SATURATED:
        runs.warnings.append(f"Every run's {runs.metric} is at its ceiling, where no effect can show.")
    if table.measure is not None and table.measure.unit == "bits":
        runs.notes.append("A difference of two lower bounds is no bound: it is what this reader can use.")


def _listed(value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}={level}" for key, level in value.items()]
    return [] if value is None else list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]


def effects(
    table: pd.DataFrame | str | os.PathLike[str] | Sequence[pd.DataFrame | str | os.PathLike[str]],
    by: str | Sequence[str] | None = None,
    baseline: object = None,
    metric: str | None = None,
    *,
    seed: str = "seed",
    task: str | None = None,
    margin: float | None = None,
    lower_is_better: bool | None = None,
    out: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Each setting against the baseline, paired by seed. The 95% holds for all the rows together.

    Args:
        table: One row a run: a DataFrame, a table's file or a result folder; or a list of them.
        by: The column that names the settings, or several. Unset: a sweep's arms and swept keys.
        baseline: The value of `by` that the others are compared with; for several keys, a dict. Unset: the
            one called `base` or the like, else the first.
        metric: The column to compare. Unset: the sweep's `decide.metric`, else `accuracy`.
        seed: The column that pairs the runs. Without it, the intervals are unpaired.
        task: Whose rows to read. Unset: a sweep's main task.
        margin: The smallest difference that matters, in the metric's unit. Unset: `decide.margin`, else 0.
        lower_is_better: Unset: as the measure is described, else False.
        out: A folder for the table (CSV, Markdown, LaTeX) and its forest plot (PDF, PNG).

    Returns:
        One row a setting: `setting`, `n` (pairs), `mean`, `difference` (setting minus baseline), `low`, `high`,
        `verdict` (`better`, `worse`, `same` or `cannot tell`), `seeds_needed` (in all, for 80% power),
        `baseline` and `note`.

    Example:
        >>> accuracy = [0.80, 0.82, 0.79, 0.81, 0.71, 0.74, 0.69, 0.73]
        >>> runs = pd.DataFrame({"arm": 4 * ["full"] + 4 * ["no crop"], "seed": 2 * [0, 1, 2, 3]})
        >>> mi_ray.effects(runs.assign(accuracy=accuracy))[["setting", "n", "difference", "verdict"]]
           setting  n  difference verdict
        0  no crop  4     -0.0875   worse
    """
    asked = EffectsQuestion(_listed(by), _listed(baseline), metric, seed, task, margin, lower_is_better)
    return answered(table if isinstance(table, list | tuple) else [table], asked, out).frame()


def answered(
    sources: Sequence[Any], asked: EffectsQuestion, out: str | os.PathLike[str] | None
) -> EffectsTable:
    """Reads the sources, logs the warnings, and writes the files if there is a folder for them."""
    frame, differences = merged_table(sources)
    table = effects_table(frame, asked)
    table.runs.warnings[:0] = differences
    for warning in table.warnings:
        logger.warning(warning)
    if out is not None:
        from mi_ray.analysis.ablation.files import write_effects  # matplotlib is slow to import

        write_effects(table, out, sources)
    return table
