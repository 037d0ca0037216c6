"""Finds in a table of runs the metric, the seed, and the settings that tell the runs apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mi_ray.analysis.stats import columns
from mi_ray.config.description import is_qualifier
from mi_ray.errors import InputError, unknown
from mi_ray.tables.identifiers import is_identifier, name_words
from mi_ray.tables.table import column_key, find_column

Cell = tuple[str, ...]  # one value for each key

_USUAL_METRICS = ("accuracy", "rmse_bits")
_NAMES_AN_ARM = {"arm", "variant", "ablation", "method", "setting", "condition", "model", "config"}
_NO_SETTING = {
    *("step", "steps", "epoch", "iteration", "time", "timestamp", "date", "created", "updated", "runtime"),
    *("seconds", "duration", "attempt", "retry", "host", "hostname", "gpu", "user", "state", "status"),
}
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


def as_text(column: pd.Series) -> list[str]:
    """A setting's values as names. Numbers get as few digits as keep them apart."""
    codes, levels = pd.factorize(column.map(str, na_action="ignore") if _is_nested(column) else column)
    for digits in (6, 17):
        names = [f"{each:.{digits}g}" if isinstance(each, float) else str(each) for each in levels]
        if len(set(names)) == len(names):
            break
    return np.array([*names, "none"], dtype=object)[codes].tolist()


def _is_nested(column: pd.Series) -> bool:
    return column.dtype == object and any(isinstance(cell, list | dict) for cell in column)


def _seed_column(frame: pd.DataFrame, name: str | None) -> str | None:
    """Trackers export `seed` as `config.seed` or `params/seed`."""
    if name is not None and name != "seed":
        return find_column(frame, name)
    named = [column for column in frame.columns if name_words(column)[-1:] == ["seed"]]
    plain = [column for column in named if name_words(column) == ["seed"]]
    varying = plain or [column for column in named if frame[column].nunique() > 1]
    if len(varying) > 1:
        raise InputError(f"The seed could be {' or '.join(map(repr, varying))}. Name one with --seed.")
    return next(iter(varying), None)


def _metric_column(frame: pd.DataFrame, taken: Sequence[str | None]) -> str:
    if columns.is_results(frame):
        found = [name for name in columns.measure_columns(frame) if frame[name].notna().any()]
        if not found:
            raise InputError("No trial has a measure yet. See `mi-ray status`, and run the sweep again.")
        return next((name for name in _USUAL_METRICS if name in found), found[0])
    found = [
        name
        for name in columns.numeric_columns(frame)
        if name not in taken and not _is_bookkeeping(frame, name) and not is_qualifier(name)
    ]
    usual = [name for name in found if name_words(name) == ["accuracy"]]
    # A number that is the same for all of a setting's runs is a part of that setting.
    found = usual or [name for name in found if frame[name].nunique() > len(frame) / 2] or found
    for name in (name for name in frame.columns if not found and columns.stray_text(frame[name])):
        columns.numbers(frame, name)  # it names the cell
    if len(found) != 1:
        choices = f" Choose from: {', '.join(found[:16])}." if found else " No column holds plain numbers."
        raise InputError(f"Name the column to compare with --metric.{choices}")
    return found[0]


def _is_bookkeeping(frame: pd.DataFrame, name: str) -> bool:
    return not _NO_SETTING.isdisjoint(name_words(name)[-1:]) or is_identifier(name, frame[name])


def _repeats(frame: pd.DataFrame, keys: Sequence[str]) -> int:
    return int(frame.duplicated(list(keys)).sum()) if keys else len(frame) - 1


def _could_be_settings(frame: pd.DataFrame, taken: Sequence[str | None], seed: str | None) -> Iterable[str]:
    """Columns each of whose values has several runs. Those that name an arm come first, then other text."""

    def order(name: str) -> tuple[bool, bool]:
        return _NAMES_AN_ARM.isdisjoint(name_words(name)[-1:]), name in numeric

    numeric, several = columns.numeric_columns(frame), seed is not None and frame[seed].nunique() > 1
    for name in sorted((name for name in frame.columns if name not in taken), key=order):
        if _is_nested(frame[name]) or columns.measure_of(name, frame) or frame[name].nunique(False) < 2:
            continue
        groups = frame.groupby(name, dropna=False)
        sizes = groups[seed].nunique() if several else groups.size()
        is_repeated = sizes.min() > 1 or (name not in numeric and (sizes > 1).sum() > max(1, len(sizes) / 2))
        if is_repeated and not _is_bookkeeping(frame, name):
            yield name


def _telling_apart(frame: pd.DataFrame, keys: list[str], candidates: Iterable[str]) -> list[str]:
    """The candidates without which rows with the same `keys` would look like repeats of one run."""
    added, left = list[str](), _repeats(frame, keys)
    for name in candidates if left else ():
        if name not in keys and (fewer := _repeats(frame, [*keys, *added, name])) < left:
            added, left = [*added, name], fewer
        if not left:
            break
    return added


def _sweep_keys(frame: pd.DataFrame, by: list[str], seed: str) -> list[str]:
    """The keys of a sweep's own table. What an arm sets, or was tuned to, is a part of that arm."""
    swept = [name for name in columns.swept_columns(frame) if not name.startswith("decide.")]
    outermost = [name for name in swept if name.partition(".")[0] not in set(swept) - {name}]
    axes = [name for name in frame.attrs.get("axes", outermost) if name in frame]
    arm = ["arm"] if "arm" in frame and frame["arm"].nunique(dropna=False) > 1 else []
    keys = by or arm + [name for name in axes if _repeats(frame, [*arm, name]) < _repeats(frame, arm)]
    trials = frame.drop_duplicates(["trial_id", *arm])
    others = [*axes, *arm, *swept] if not by or "arm" in by else [*axes, *swept, *arm]
    return keys + _telling_apart(trials, [*keys, seed], [name for name in others if name in frame])


def _not_held(
    frame: pd.DataFrame, keys: list[str], seed: str | None, metric: str, is_sweep: bool
) -> list[str]:
    """A sweep's other axes; or, where no seed shows which runs are repeats, settings that vary within a cell."""
    if is_sweep:
        axes = [] if "arm" in keys else frame.attrs.get("axes", ())
        return [name for name in axes if name not in keys and name in frame and frame[name].nunique() > 1]
    is_shared = seed is not None and frame[seed].duplicated().any()
    return [
        name
        for name in ([] if is_shared else _could_be_settings(frame, [*keys, seed, metric], None))
        if _repeats(frame, [*keys, name]) < _repeats(frame, keys)
    ][:6]


def _of_one_task(frame: pd.DataFrame, task: str | None) -> tuple[pd.DataFrame, str | None, list[str]]:
    """The rows of one task. A trial that lacks it keeps its first row: on other data, that is its main task."""
    if task is not None:
        names = frame[find_column(frame, "task")]
    elif columns.is_results(frame) and "task" in frame:
        names = frame["task"]
        if names[frame["status"] == "done"].isna().any():  # its rows are not one a task
            return frame, None, []
    else:
        return frame, None, []
    tasks = list(names.dropna().astype(str).unique())
    if task is not None and tasks and task not in tasks:
        raise unknown("task", task, tasks)
    if not tasks:
        return frame, None, []
    chosen = task or tasks[0]
    others = [name for name in tasks if name != chosen]
    note = [f"This is the task {chosen}; --task takes another: {', '.join(others[:12])}."] * bool(others)
    wanted = names.astype(str) == chosen
    if columns.is_results(frame):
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
    seed, is_sweep = _seed_column(frame, seed), columns.is_results(frame) and "setting" in frame
    frame, task, notes = (frame, None, []) if "task" in by else _of_one_task(frame, task)
    frame = _without_added_controls(frame) if is_sweep and "control" not in by else frame
    metric = find_column(frame, metric) if metric else _metric_column(frame, [*by, seed])
    if len({*by, metric, seed}) < len(by) + 2:
        raise InputError("--by, --metric and --seed must each name a column of their own.")

    if seed and not is_sweep:  # a line of units or a footer is no run
        frame = frame[
            pd.to_numeric(frame[seed], errors="coerce").notna() | ~np.isnan(columns.numbers(frame, metric))
        ]
    states = [name for name in frame.columns if name_words(name) in (["status"], ["state"])]
    state = frame[states[0]].astype(str).str.lower() if states and states[0] not in by else None
    unfinished = state.isin(_UNFINISHED) if state is not None else pd.Series(False, frame.index)
    keys = _sweep_keys(frame, by, seed) if is_sweep and seed else list(by)
    done, taken = frame[~unfinished], [*keys, metric, seed]
    if seed:
        settings = _could_be_settings(done, taken, seed)
        if own := _telling_apart(done.dropna(subset=[seed, metric]), [*keys, seed], settings):
            keys, frame = keys + own, done if is_sweep else frame
    if not keys and not is_sweep:  # no seed is shared, so repeats show nothing
        keys = [name for name in _could_be_settings(done, taken, None) if done[name].dtype.kind not in "iuf"]
        keys = keys if len(keys) == 1 else []
    if not keys:
        what = "This sweep has one setting" if is_sweep else "No column plainly names the settings"
        raise InputError(f"{what}, so there is nothing to compare. Name the settings' column with --by.")

    runs = RunTable(metric, keys, by or keys, {}, seed is not None, task=task, notes=notes)
    if mixed := _not_held(done, keys, seed, metric, is_sweep):
        runs.warnings.append(
            f"These vary too, and are not held, so may share in each effect: {', '.join(mixed)}."
        )
    values = np.where(unfinished[frame.index], np.nan, columns.numbers(frame, metric))
    is_pending = state[frame.index].isin(["running", "missing"]) if state is not None else unfinished
    _fill(runs, frame, seed, values, is_pending.to_numpy())
    for levels in zip(*runs.values, strict=True):
        spelling = {column_key(level): level for level in levels}
        for level in (level for level in dict.fromkeys(levels) if spelling[column_key(level)] != level):
            runs.warnings.append(
                f"{level!r} and {spelling[column_key(level)]!r} count as two settings. Spell one way."
            )
    return runs


def _fill(
    runs: RunTable, frame: pd.DataFrame, seed: str | None, values: np.ndarray, pending: np.ndarray
) -> None:
    # In order of size, whatever the order of the rows. A run without a seed pairs with no other.
    seeds = frame[seed] if seed else pd.Series(np.nan, frame.index)
    numbers = pd.to_numeric(seeds, errors="coerce")
    codes = pd.factorize(numbers if numbers.count() == seeds.count() else seeds.astype("string"), sort=True)[
        0
    ]
    codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    cells = list(zip(*(as_text(frame[key]) for key in runs.keys), strict=True))
    runs.settings = dict(zip(cells, frame.get("setting", ()), strict=False))
    for row, (cell, code, value) in enumerate(zip(cells, codes.tolist(), values.tolist(), strict=True)):
        of_cell = runs.values.setdefault(cell, {})
        if np.isnan(of_cell.get(code, np.nan)):  # a failed run may have been repeated
            of_cell[code] = value
        elif not np.isnan(value):
            setting = ", ".join(f"{key}={level}" for key, level in zip(runs.keys, cell, strict=True))
            raise InputError(
                f"Duplicate runs: {setting} has {seed} {as_text(seeds)[row]} twice. Keep one row a run (of a "
                "log, its last step), or add --by for the column that tells the two apart."
            )
        if pending[row]:
            runs.pending.setdefault(cell, set()).add(code)
