"""Joins the rows of one step in a training log, as loggers write training and validation on rows of their own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mi_ray.analysis.stats import columns
from mi_ray.analysis.stats.bookkeeping import is_clock_name, is_counter_name, step_counters

_MOST_PHASES = 5


def without_repeated_lines(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A log without the lines that two processes both wrote, or a resumed run wrote again; and a warning."""
    if not step_counters(frame):
        return frame, []
    repeated = frame[[name for name in frame if not is_clock_name(name)]].astype(str).duplicated()
    warning = f"{repeated.sum()} row(s) repeat an earlier one, step and all, and were left out."
    return frame[~repeated], [warning] * bool(repeated.any())


def joined_by_step(
    frame: pd.DataFrame, target: str, metrics: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The table, with each metric also on the target's row of its run and step; and a note for each counter used.

    Where a step has several values of a metric, as an epoch has training losses, their mean is taken.
    """
    frame = frame.reset_index(drop=True)
    has_target = pd.Series(np.isfinite(columns.numbers(frame, target)))
    values = pd.DataFrame({name: columns.numbers(frame, name) for name in metrics}, index=frame.index)
    together, fewer = values[has_target].count(), values.count().clip(upper=has_target.sum())
    apart = [name for name in metrics if together[name] < 0.75 * fewer[name]]
    best: dict[str, tuple[str, pd.Series]] = {}
    for counter in step_counters(frame) if apart else ():
        steps = _steps(frame, counter, has_target)
        is_clear = has_target & ~steps.where(has_target).duplicated(keep=False)
        means = values.loc[~has_target, apart].groupby(steps).mean()
        for name in apart:
            filled = values[name].fillna(steps.map(means[name]).where(is_clear))
            if filled.count() > (best[name][1] if name in best else values[name]).count():
                best[name] = counter, filled
    notes = [
        f"Rows of one {counter} are joined, for {', '.join(name for name in best if best[name][0] == counter)}."
        for counter in dict.fromkeys(counter for counter, _ in best.values())
    ]
    for name, (_, filled) in best.items():
        frame[name] = filled
    return frame, notes


def _steps(frame: pd.DataFrame, counter: str, has_target: pd.Series) -> pd.Series:
    """A number for each step of each run. Runs differ in a name, a setting, or in that the counter starts again."""
    others = [name for name in frame if not (is_counter_name(name) or is_clock_name(name) or name == counter)]
    filled = frame[others].loc[:, frame[others].notna().mean() > 0.9]
    numeric = columns.numeric_columns(filled)
    names = [name for name in filled if name not in numeric and _names_runs(filled[name], has_target)]

    def numbered(keys: list[pd.Series]) -> pd.Series:
        return frame.groupby(keys, dropna=False).ngroup().where(frame[counter].notna())

    def pairs(keys: list[pd.Series]) -> int:
        steps = numbered(keys).dropna()
        own = steps[has_target].drop_duplicates(keep=False)
        return int(own.isin(steps[~has_target]).sum())

    keys = [frame[counter], *(frame[name].astype(str) for name in names)]
    restarts = (frame[counter].ffill().diff() < 0).cumsum()
    settings = [frame[name] for name in numeric if frame[name].nunique() <= len(frame) / 4]
    for further in (*settings, restarts):
        if numbered(keys)[has_target].dropna().is_unique:
            break
        # Either it pairs more steps; or it is one of several settings, and parts no step from its other rows.
        steps = numbered([*keys, further])
        if pairs([*keys, further]) > pairs(keys) or steps[has_target].isin(steps[~has_target]).mean() > 0.9:
            keys.append(further)
    return numbered(keys)


def _names_runs(column: pd.Series, has_target: pd.Series) -> bool:
    """A phase, such as `train` and `val`, does not; nor does a time of day."""
    text = column.astype(str)
    is_phase = text.nunique() <= _MOST_PHASES and not text[has_target].isin(text[~has_target]).any()
    is_time = (
        text.str.contains(r"\d:\d\d").mean() > 0.5 and text.nunique() > len(text) / 6
    )  # else a run's start
    return not (is_phase or is_time)
