"""Gathers a table's rows into each setting's value at each seed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mi_ray.analysis.ablation import roles
from mi_ray.analysis.stats import columns
from mi_ray.analysis.stats.at_chance import runs_at_chance
from mi_ray.analysis.study import OWN_COLUMNS
from mi_ray.errors import InputError, unknown
from mi_ray.tables.identifiers import name_words
from mi_ray.tables.summary_words import mentions_summary
from mi_ray.tables.table import column_key, find_column

Cell = tuple[str, ...]  # one value for each key

NO_VALUE = "none"  # the name of an empty cell
_UNFINISHED = {"failed", "crashed", "killed", "error", "errored", "running", "stopped", "pending", "missing"}


@dataclass
class RunTable:
    """Each cell's value at each seed. It is NaN for a run that failed or has none."""

    metric: str
    keys: list[str]
    compared: list[str]  # the keys that get rows; the others are only held
    values: dict[Cell, dict[float, float]]
    has_seeds: bool
    pending: dict[Cell, set[float]] = field(default_factory=dict)  # seeds that are planned but not run
    settings: dict[Cell, str] = field(default_factory=dict)  # a sweep's `setting` ids
    task: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def numbers(self, cells: Iterable[Cell]) -> list[float]:
        """The values of these cells' runs, without the gaps."""
        return [value for cell in cells for value in self.values[cell].values() if not math.isnan(value)]


def as_text(column: pd.Series) -> list[str]:
    """A setting's values as names. Fractions get as few digits as keep them apart."""

    def name(value: object, digits: int) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{value:.{15 if value.is_integer() else digits}g}"

    codes, levels = pd.factorize(column.map(str, na_action="ignore") if roles.is_nested(column) else column)
    for digits in (6, 12, 17):
        names = [name(level, digits) for level in levels]
        if len(set(names)) == len(names):
            break
    return np.array([*names, NO_VALUE], dtype=object)[codes].tolist()


def _of_one_task(frame: pd.DataFrame, task: str | None) -> tuple[pd.DataFrame, str | None, list[str]]:
    """The rows of one task. A trial that lacks it keeps its first row: on other data, that is its main task."""
    if task is not None:
        names = frame[find_column(frame, "task")]
    elif roles.is_sweep_table(frame) and "task" in frame:
        names = frame["task"]
        if names[frame["status"] == "done"].isna().any():  # its rows are not one a task
            return frame, None, []
    else:
        return frame, None, []
    tasks = list(names.dropna().astype(str).unique())
    if task is not None and tasks and task not in tasks:
        if len(alike := [name for name in tasks if column_key(name) == column_key(task)]) != 1:
            raise unknown("task", task, tasks)
        task = alike[0]
    if not tasks:
        return frame, None, []
    chosen = task or tasks[0]
    others = [name for name in tasks if name != chosen]
    note = [f"This is the task {chosen}; --task takes another: {', '.join(others[:12])}."] * bool(others)
    wanted = names.astype(str) == chosen
    if roles.is_sweep_table(frame):
        lacks = ~frame["trial_id"].isin(frame["trial_id"][wanted])
        lacks &= ~frame.duplicated([name for name in ("trial_id", "arm") if name in frame])
        if task is not None:
            frame = frame.assign(status=frame["status"].mask(lacks & names.notna(), "failed"))
        elif (lacks & names.notna()).any():
            note.append(f"Trials without the task {chosen} are read on their own main task.")
        wanted |= lacks
    return frame[wanted], chosen if others else None, note


def _without_added_controls(frame: pd.DataFrame) -> pd.DataFrame:
    """An untrained arm or grid point is a setting. What `control: true` added is none."""
    if "control_id" not in frame or "arm" not in frame:
        return frame
    is_added = frame["trial_id"].astype(str).isin(frame["control_id"].dropna().astype(str))
    return frame[~(is_added & frame["arm"].isna() & columns.flagged(frame, "control"))]


def _without_summaries(frame: pd.DataFrame, seed: str, metric: str) -> tuple[pd.DataFrame, list[str]]:
    """Neither a spreadsheet's rows of means is a run, nor a line of units or a footer."""
    has_number = pd.to_numeric(frame[seed], errors="coerce").notna()
    labels = [
        each for each in frame[seed][~has_number].unique() if mentions_summary(str(each).replace("_", " "))
    ]
    labels = labels if has_number.any() else []
    warning = f"The rows whose {seed} is {' or '.join(map(repr, labels))} sum up others, and were left out."
    is_run = ~frame[seed].isin(labels)
    frame, has_number = frame[is_run], has_number[is_run]
    return frame[has_number | ~np.isnan(columns.numbers(frame, metric))], [warning] * bool(labels)


def _states(frame: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Each run's, in lower case; empty if the table has none."""
    names = [name for name in frame.columns if name_words(name) in (["status"], ["state"]) and name not in by]
    return frame[names[0]].astype(str).str.lower() if names else pd.Series("", frame.index)


def _two_spellings(runs: RunTable) -> list[str]:
    warnings = []
    for levels in zip(*runs.values, strict=True):
        spelling = {column_key(level): level for level in levels}
        warnings += [
            f"{level!r} and {spelling[column_key(level)]!r} count as two settings. Spell one way."
            for level in dict.fromkeys(levels)
            if spelling[column_key(level)] != level
        ]
    return warnings


def read_runs(
    frame: pd.DataFrame, by: Sequence[str], metric: str | None, seed: str | None, task: str | None
) -> RunTable:
    if frame.empty:
        raise InputError("There are no runs to compare. A table needs one row a run.")
    if not frame.columns.is_unique:
        raise InputError(
            f"Two columns are called {frame.columns[frame.columns.duplicated()][0]!r}. Keep one."
        )
    frame = frame.rename(columns=str).reset_index(drop=True)
    by = list(dict.fromkeys(find_column(frame, name) for name in by))
    seed, is_sweep = roles.seed_column(frame, seed), roles.is_sweep_table(frame)
    frame, task, notes = (frame, None, []) if "task" in by else _of_one_task(frame, task)
    frame = _without_added_controls(frame) if is_sweep and "control" not in by else frame
    if is_sweep and metric in OWN_COLUMNS and f"custom_{metric}" in frame:
        metric = f"custom_{metric}"
    frame, filled = columns.filled_down(
        frame, by or frame.iloc[:, :1].select_dtypes(exclude="number").columns
    )
    metric = find_column(frame, metric) if metric else roles.metric_column(frame, [*by, seed])
    if len({*by, metric, seed}) < len(by) + 2:
        raise InputError("--by, --metric and --seed must each name a column of their own.")
    frame, warnings = _without_summaries(frame, seed, metric) if seed and not is_sweep else (frame, [])
    if not is_sweep and frame[metric].isna().all():
        raise InputError(f"Column {metric!r} is empty. Name another with --metric.")

    done = frame[~_states(frame, by).isin(_UNFINISHED)]
    keys = roles.sweep_keys(frame, by, seed) if is_sweep and seed else list(by)
    if seed and (further := roles.further_keys(done, keys, seed, metric)):
        keys, frame = keys + further, done if is_sweep else frame
    if not keys and not is_sweep:
        keys = roles.lone_key(done, [metric, seed])
    if not keys:
        what = "This sweep has one setting" if is_sweep else "No column plainly names the settings"
        raise InputError(f"{what}, so there is nothing to compare. Name the settings' column with --by.")
    if seed is None:
        roles.refuse_a_log(done, keys)
    if mixed := roles.not_held(done, keys, seed, metric):
        warnings.append(f"These vary too, and are not held, so may share in each effect: {', '.join(mixed)}.")
    if at_chance := runs_at_chance(done):
        warnings.append(at_chance)

    compared = by or (keys if is_sweep else roles.compared_keys(keys))
    runs = RunTable(metric, keys, compared, {}, seed is not None, task=task, notes=notes)
    _fill(runs, frame, seed, _states(frame, by))
    runs.warnings = filled + warnings + _two_spellings(runs)
    return runs


def _seed_codes(seeds: pd.Series) -> list[int]:
    """In order of size, whatever the order of the rows. A run without a seed pairs with no other."""
    numbers = pd.to_numeric(seeds, errors="coerce")
    codes, _ = pd.factorize(
        numbers if numbers.count() == seeds.count() else seeds.astype("string"), sort=True
    )
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes).tolist()


def _fill(runs: RunTable, frame: pd.DataFrame, seed: str | None, states: pd.Series) -> None:
    seeds = frame[seed] if seed else pd.Series(np.nan, frame.index)
    values = np.where(states.isin(_UNFINISHED), np.nan, columns.numbers(frame, runs.metric)).tolist()
    pending = states.isin(["running", "missing"]).tolist()
    cells = list(zip(*(as_text(frame[key]) for key in runs.keys), strict=True))
    runs.settings = dict(zip(cells, frame.get("setting", ()), strict=False))
    row_of: dict[tuple[Cell, int], int] = {}
    for row, (cell, code, value) in enumerate(zip(cells, _seed_codes(seeds), values, strict=True)):
        of_cell = runs.values.setdefault(cell, {})
        if np.isnan(of_cell.get(code, np.nan)):  # a failed run may have been repeated
            of_cell[code], row_of[cell, code] = value, row
        elif not np.isnan(value):
            setting = ", ".join(f"{key}={level}" for key, level in zip(runs.keys, cell, strict=True))
            twins = frame.iloc[[row_of[cell, code], row]].astype(str)
            differing = ", ".join(twins.columns[twins.nunique(dropna=False) > 1][:8]) or "nothing"
            raise InputError(
                f"Duplicate runs: {setting} has {seed} {as_text(seeds)[row]} twice; the rows differ in {differing}. "
                "Keep one row a run (of a log, its last step), or add --by for the column that tells the two apart."
            )
        if pending[row]:
            runs.pending.setdefault(cell, set()).add(code)
