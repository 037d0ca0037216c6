"""Tells the part that each column of a table of runs plays: the seed, the metric, a setting, or none."""

from collections.abc import Iterable, Sequence

import pandas as pd

from mi_ray.analysis.stats import columns
from mi_ray.config.description import is_qualifier
from mi_ray.errors import InputError
from mi_ray.tables.identifiers import is_identifier, name_words
from mi_ray.tables.table import find_column

_USUAL_METRICS = ("accuracy", "rmse_bits")
_TRACKERS_PREFIXES = {"config", "params", "parameters", "hparams", "args", "metrics", "summary"}
_NAMES_AN_ARM = {"arm", "variant", "ablation", "method", "setting", "condition", "model", "config"}
_COUNTS_STEPS = {"step", "steps", "epoch", "iteration"}
_NO_SETTING = _COUNTS_STEPS | {
    *("time", "timestamp", "date", "created", "updated", "runtime", "seconds", "duration"),
    *("attempt", "retry", "host", "hostname", "gpu", "user", "state", "status"),
}
_NAMES_A_TEST = {"task", "dataset", "benchmark", "fold", "split"}
_NAMES_A_MEASURE = (["metric"], ["measure"], ["tag"], ["key"], ["variable"])
_SPLITS = {"train", "val", "valid", "validation", "dev", "test"}


def is_sweep_table(frame: pd.DataFrame) -> bool:
    """Other trackers export a `trial_id` and a `status` too."""
    return columns.is_results(frame) and "setting" in frame


def is_nested(column: pd.Series) -> bool:
    return column.dtype == object and any(isinstance(cell, list | dict) for cell in column)


def _own_words(name: str) -> list[str]:
    """Trackers export `seed` as `config.seed` or `params/seed`."""
    words = name_words(name)
    return words[1:] if len(words) > 1 and words[0] in _TRACKERS_PREFIXES else words


def seed_column(frame: pd.DataFrame, name: str | None) -> str | None:
    if name is not None and name != "seed":
        return find_column(frame, name)
    words = {column: _own_words(column) for column in frame.columns}
    named = [column for column, own in words.items() if own[-1:] == ["seed"] or own == ["random", "state"]]
    plain = [column for column in named if name_words(column) == ["seed"]]
    found = plain or [column for column in named if frame[column].nunique() > 1]
    found = found or [column for column in named if words[column] == ["seed"]][:1]
    if len(found) > 1:
        raise InputError(f"The seed could be {' or '.join(map(repr, found))}. Name one with --seed.")
    return next(iter(found), None)


def metric_column(frame: pd.DataFrame, taken: Sequence[str | None]) -> str:
    if is_sweep_table(frame):
        found = [name for name in columns.measure_columns(frame) if frame[name].notna().any()]
        if not found:
            raise InputError("No trial has a measure yet. See `mi-ray status`, and run the sweep again.")
        return next((name for name in _USUAL_METRICS if name in found), found[0])
    found = [
        name
        for name in columns.numeric_columns(frame)
        if name not in taken and not _is_bookkeeping(frame, name) and not is_qualifier(name)
    ]
    usual = [name for name in found if _own_words(name) == ["accuracy"]]
    # A number each of whose values has several runs is a setting.
    found = usual or [name for name in found if (frame[name].value_counts() == 1).any()] or found
    for name in (name for name in frame.columns if not found and columns.stray_text(frame[name])):
        columns.numbers(frame, name)  # it names the cell
    if len(found) != 1:
        choices = f" Choose from: {', '.join(found[:16])}." if found else " No column holds plain numbers."
        raise InputError(f"Name the column to compare with --metric.{choices}")
    return found[0]


def _is_bookkeeping(frame: pd.DataFrame, name: str) -> bool:
    return not _NO_SETTING.isdisjoint(name_words(name)[-1:]) or is_identifier(name, frame[name])


def _tells_what_was_measured(name: str, column: pd.Series) -> bool:
    """As in a long table. A mean over its rows would mix accuracy with loss, or training with test."""
    values = {str(value).casefold() for value in column.unique()}
    return _own_words(name) in _NAMES_A_MEASURE or values <= _SPLITS


def _repeats(frame: pd.DataFrame, keys: Sequence[str]) -> int:
    return int(frame.duplicated(list(keys)).sum()) if keys else len(frame) - 1


def _could_be_settings(frame: pd.DataFrame, taken: Sequence[str | None], seed: str | None) -> Iterable[str]:
    """Columns each of whose values has several runs. Those that name an arm come first, then other text."""

    def order(name: str) -> tuple[bool, bool]:
        return _NAMES_AN_ARM.isdisjoint(name_words(name)[-1:]), name in numeric

    numeric, several = columns.numeric_columns(frame), seed is not None and frame[seed].nunique() > 1
    for name in sorted((name for name in frame.columns if name not in taken), key=order):
        if is_nested(frame[name]) or columns.measure_of(name, frame) or frame[name].nunique(False) < 2:
            continue
        groups = frame.groupby(name, dropna=False)
        sizes = groups[seed].nunique() if several else groups.size()
        is_repeated = sizes.min() > 1 or (name not in numeric and (sizes > 1).sum() > max(1, len(sizes) / 2))
        if is_repeated and not (_is_bookkeeping(frame, name) or _tells_what_was_measured(name, frame[name])):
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


def further_keys(frame: pd.DataFrame, keys: list[str], seed: str, metric: str) -> list[str]:
    """The other columns that were varied. One that parts a stray duplicate from its twin, as a commit may, was not."""
    runs, added = frame.dropna(subset=[seed, metric]), list[str]()
    fewest_seeds, repeated = min(3, runs[seed].nunique() // 2 + 1), runs.duplicated([*keys, seed])
    for name in _could_be_settings(frame, [*keys, metric, seed], seed) if repeated.any() else ():
        held = [*keys, *added]
        still_repeated = runs.duplicated([*held, name, seed])
        parted = runs[repeated & ~still_repeated]
        seeds = parted.groupby(held, dropna=False)[seed].nunique().max() if held else parted[seed].nunique()
        if len(parted) and seeds >= fewest_seeds:
            added, repeated = [*added, name], still_repeated
        if not repeated.any():
            break
    return added


def compared_keys(keys: list[str]) -> list[str]:
    """A task or a fold is what the settings are compared on."""
    return [key for key in keys if _NAMES_A_TEST.isdisjoint(name_words(key)[-1:])] or keys


def lone_key(frame: pd.DataFrame, taken: Sequence[str | None]) -> list[str]:
    """Where no seed is shared, repeats show nothing: the one column of text that could be a setting, if any."""
    keys = [name for name in _could_be_settings(frame, taken, None) if frame[name].dtype.kind not in "iuf"]
    return keys if len(keys) == 1 else []


def sweep_keys(frame: pd.DataFrame, by: list[str], seed: str) -> list[str]:
    """The keys of a sweep's own table. What an arm sets, or was tuned to, is a part of that arm."""
    swept = [name for name in columns.swept_columns(frame) if not name.startswith("decide.")]
    outermost = [name for name in swept if name.partition(".")[0] not in set(swept) - {name}]
    axes = [name for name in frame.attrs.get("axes", outermost) if name in frame]
    arm = ["arm"] if "arm" in frame and frame["arm"].nunique(dropna=False) > 1 else []
    keys = by or arm + [name for name in axes if _repeats(frame, [*arm, name]) < _repeats(frame, arm)]
    trials = frame.drop_duplicates(["trial_id", *arm])
    others = [*axes, *arm, *swept] if not by or "arm" in by else [*axes, *swept, *arm]
    return keys + _telling_apart(trials, [*keys, seed], [name for name in others if name in frame])


def not_held(frame: pd.DataFrame, keys: list[str], seed: str | None, metric: str) -> list[str]:
    """A sweep's other axes; or, where no seed shows which runs are repeats, settings that vary within a cell."""
    if is_sweep_table(frame):
        axes = [] if "arm" in keys else frame.attrs.get("axes", ())
        return [name for name in axes if name not in keys and name in frame and frame[name].nunique() > 1]
    is_shared = seed is not None and frame[seed].duplicated().any()
    return [
        name
        for name in ([] if is_shared else _could_be_settings(frame, [*keys, seed, metric], None))
        if _repeats(frame, [*keys, name]) < _repeats(frame, keys)
    ][:6]


def refuse_a_log(frame: pd.DataFrame, keys: list[str]) -> None:
    """Without seeds, the steps of one run would pass for as many runs."""
    for name in columns.numeric_columns(frame):
        if name in keys or _COUNTS_STEPS.isdisjoint(name_words(name)[-1:]):
            continue
        first_steps = sorted(frame[name].dropna().unique())[:3]
        counts = (steps.value_counts() for _, steps in frame.groupby(keys, dropna=False)[name])
        if len(first_steps) == 3 and all(
            each.nunique() == 1 and set(first_steps) <= set(each.index) for each in counts
        ):
            raise InputError(
                f"Each setting has a row for each {name}: these are a log's steps, not separate runs. Keep "
                "one row a run, such as its last."
            )
