"""Tells the columns that keep a run's books from those that measure it: counters, clocks, seeds and ids."""

import re

import numpy as np
import pandas as pd

from mi_ray.tables.identifiers import is_quantity_name, name_words

AN_ID = "an id"
_COUNTERS = {
    *("step", "epoch", "iteration", "iter", "it", "itr", "ep", "tick", "round", "episode", "update"),
    *("globalstep", "timestep", "epoche", "époque", "época", "epoca", "schritt", "эпоха", "шаг"),
    *("轮次", "步数", "エポック", "ステップ"),
}
# Counters in a log, but settings in a table of models.
_AMOUNTS = {
    *(
        "steps",
        "epochs",
        "iterations",
        "iters",
        "batch",
        "batches",
        "updates",
        "timesteps",
        "tokens",
        "samples",
    ),
    *("images", "examples", "flos", "kimg", "frames", "episodes", "rounds", "generation", "cycle", "day"),
    *("checkpoint", "ckpt", "snapshot", "progress"),
}
_CLOCKS = {
    *("time", "timestamp", "runtime", "walltime", "wallclock", "clock", "elapsed", "duration", "eta", "date"),
    *("datetime", "created", "updated", "started", "finished", "seconds", "second", "secs", "sec", "minutes"),
    *("hours", "zeit", "dauer", "laufzeit", "temps", "durée", "tiempo", "время", "时间", "時間", "耗时"),
    *("wall", "uptime", "mtime", "ctime", "cputime", "unixtime"),
}
_CLOCKS_IF_RISING = (["t"], ["ts"], ["t", "s"])
_TIMES_A_MODEL = {"inference", "infer", "latency", "forward", "response", "reaction", "query"}
_BESIDE = {
    *(
        "global",
        "trainer",
        "train",
        "training",
        "val",
        "eval",
        "current",
        "cur",
        "total",
        "num",
        "n",
        "number",
    ),
    *(
        "idx",
        "index",
        "no",
        "#",
        "count",
        "best",
        "last",
        "since",
        "restore",
        "this",
        "seen",
        "trained",
        "input",
    ),
    *("optimizer", "progress", "ckpt", "checkpoint", "cumulative", "completed", "done"),
}
_AFTER_A_CLOCK = _CLOCKS | _COUNTERS | _BESIDE | {"s", "ms", "ns", "min", "h", "at", "stamp", "utc", "taken"}
_AFTER_A_CLOCK |= {"process", "spent", "passed", "batch"}
_ID = re.compile(
    r"(.* )?(id|uid|pid|idx|nr|no|#|job)|(row|run|trial|job|model|exp|experiment|serial)( (number|num|index))?"
    r"|index|level \d+|unnamed( \d+)*|fold|version|key|s n|obs|nummer|numéro|número|序号|编号|番号"
)
# Settings that are often swept from 1 up, as row numbers go.
_COUNTED_SETTINGS = {
    *("layer", "layers", "block", "blocks", "heads", "k", "shots", "views", "dim", "bits", "degree", "rank"),
    *("level", "severity", "magnitude", "strength", "scale", "classes", "clusters", "components", "x"),
}
_LONG_RUN = 8  # of values; fewer rise evenly in many a sweep
_UNIX_SECONDS = (1e9, 4e9)


def is_counter_name(name: object) -> bool:
    """`trainer/global_step` is one; `train_loss_step` is a loss."""
    words = set(name_words(name)) - _BESIDE
    is_running_total = words <= _AMOUNTS and not {"seen", "since"}.isdisjoint(name_words(name))
    return bool(words) and (words <= _COUNTERS or is_running_total)


def is_clock_name(name: object) -> bool:
    """`time_this_iter_s` is one; `test_time_accuracy` and `inference_time` are not."""
    words = name_words(name)
    return not _CLOCKS.isdisjoint(words) and words[-1] in _AFTER_A_CLOCK and _TIMES_A_MODEL.isdisjoint(words)


def step_counters(frame: pd.DataFrame) -> list[str]:
    """The columns that count a log's steps, the finest first. A table of models has none."""
    numbers = frame.select_dtypes("number")
    named = [name for name in numbers if is_counter_name(name) or _is_amount(name, frame[name])]
    counting = [name for name in named if frame[name].nunique() > 2 and _mostly_rises(frame[name])]
    return sorted(counting or _unnamed_counters(numbers), key=lambda name: -frame[name].nunique())


def _is_amount(name: object, column: pd.Series) -> bool:
    """Under a name like `steps` or `env_steps`, only a column that rises by even strides counts them."""
    words = name_words(name)
    words = [word for word in words if word not in _BESIDE] or words
    if not words or words[-1] not in _AMOUNTS | _COUNTERS:
        return False
    if set(words) <= _AMOUNTS:
        return column.nunique() > 4 and _strides(column) <= 2
    return column.nunique() >= _LONG_RUN and _strides(column) == 1


def _strides(column: pd.Series) -> int:
    """How many different steps lie between its sorted values, rounding aside."""
    steps = np.diff(np.unique(column[np.isfinite(column.astype(float))].astype(float)))
    return len(set((steps / steps.max(initial=0)).round(3)))


def _unnamed_counters(numbers: pd.DataFrame) -> list[str]:
    """Whatever it is called: an even count that repeats each value, beside columns that never share a row."""
    filled = numbers.notna()
    partial = filled.loc[:, filled.mean().between(0.1, 0.9)].to_numpy(np.float32)
    if (partial.T @ partial).all():
        return []
    return [
        name
        for name, column in numbers.loc[:, filled.all()].items()
        if 4 < column.nunique() <= len(column) / 2
        and column.is_monotonic_increasing
        and _strides(column) == 1
    ]


def counts_rows(column: np.ndarray) -> bool:
    """Whether it moves by one and the same step from each row to the next."""
    steps = np.diff(column)
    return len(column) >= _LONG_RUN and bool(steps[0]) and bool(np.allclose(steps, steps[0], 1e-6, 0))


def _mostly_rises(column: pd.Series) -> bool:
    """Or falls, in a log that has its last line first; or, in any order, takes even strides."""
    changes, strides = np.sign(column.dropna().diff().dropna()), np.diff(np.unique(column.dropna()))
    return bool(abs(changes[changes != 0].mean()) > 1 / 3 or len(set(strides.round(6))) <= 2)


def bookkeeping(frame: pd.DataFrame, names: list[str]) -> dict[str, str]:
    """What each of these numeric columns is, if it is no measure."""
    counters = step_counters(frame)
    found = {name: _kind(frame, name, counters) for name in names}
    first = frame.columns[0]
    if first in found and not found[first] and sum(kind is None for kind in found.values()) > 1:
        numbers = frame[first].tolist()
        is_setting = is_quantity_name(first) or not _COUNTED_SETTINGS.isdisjoint(name_words(first))
        if (
            len(numbers) > 4
            and not is_setting
            and any(numbers == [*range(start, len(numbers) + start)] for start in (0, 1))
        ):
            found[first] = "the row number"
    return {name: kind for name, kind in found.items() if kind}


def _kind(frame: pd.DataFrame, name: str, counters: list[str]) -> str | None:
    words, values = name_words(name), pd.to_numeric(frame[name], errors="coerce").dropna().astype(float)
    is_whole = bool((values % 1 == 0).all())
    if name in counters or is_counter_name(name):
        return "a counter"
    if is_clock_name(name) or _is_unix_time(values):
        return "a clock"
    if words in _CLOCKS_IF_RISING and values.is_monotonic_increasing and values.nunique() >= _LONG_RUN:
        return "a clock"
    if is_whole and re.fullmatch(
        r"(.* )?(seeds?|random state)( (id|no|value|used|\d+))?|seed (data|model|train)", " ".join(words)
    ):
        return "a seed"
    if is_whole and _ID.fullmatch(" ".join(words) or str(name)):
        return AN_ID
    if not counters or values.nunique() < 3:
        return None
    steps = frame[counters[0]][values.index].astype(float)
    if is_whole and steps.nunique() > 4 and values.corr(steps) > 1 - 1e-9:
        return "a counter"
    is_rate = "lr" in words or {"learning", "rate"} <= set(words)
    if is_rate and values.nunique() > steps.value_counts().max():  # else each run has one rate: a setting
        return "a schedule"
    return None


def _is_unix_time(values: pd.Series) -> bool:
    """In seconds or milliseconds, within a year. Counts of parameters are as large, but differ by more."""
    return values.nunique() > 2 and any(
        (values / unit).between(*_UNIX_SECONDS).all() and np.ptp(values.to_numpy()) / unit < 3e7
        for unit in (1, 1e3)
    )
