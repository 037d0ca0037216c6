"""Our report for trials that a user's own Tune trainable ran."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from mi_ray.analysis.report import write_report
from mi_ray.config.resolve import flatten, label
from mi_ray.planning.inputs import short_hash
from mi_ray.store.folder import ResultFolder
from mi_ray.store.lease import held
from mi_ray.store.manifest import Entry, Manifest
from mi_ray.store.records import Record
from mi_ray.text import for_json

# What Tune and `evaluate` add to every result, and are no measures.
_BOOKKEEPING = {
    "seed",
    "threads",
    "done",
    "pid",
    "timestamp",
    "training_iteration",
    "iterations_since_restore",
    "should_checkpoint",
}


def _rows(metrics: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One row per task if the metrics are those of `mi_ray.evaluate`; else one row."""

    def numbers(named: Mapping[str, Any]) -> dict[str, Any]:
        own = {
            name: value for name, value in named.items() if name not in _BOOKKEEPING and name[:5] != "time_"
        }
        return {name: value for name, value in own.items() if isinstance(value, int | float)}

    plain = for_json({key: value for key, value in metrics.items() if key != "config"})
    tasks = plain["tasks"] if isinstance(plain.get("tasks"), Mapping) else {}
    rows = [{"task": task, **numbers(plain), **numbers(measures)} for task, measures in tasks.items()]
    return rows or [{"task": plain.get("task"), **numbers(plain)}]


def report_results(
    results: Iterable[Any], out: str | os.PathLike[str], name: str = "results"
) -> pd.DataFrame:
    """Writes a result folder and its report for trials that your own Tune trainable ran.

    Args:
        results: The `ResultGrid` of `Tuner.fit()`. Trials that differ only in `seed` are one setting.
        out: The folder to write.
        name: The report's title.

    Returns:
        `results.csv` as a table.

    Example:
        >>> from types import SimpleNamespace as Result
        >>> trial = Result(config={"lr": 0.1}, metrics={"accuracy": 0.9}, error=None)
        >>> mi_ray.report_results([trial], "results/own")["accuracy"].tolist()
        [0.9]
    """
    trials = list(results)
    configs = [
        {key: for_json(label(value)) for key, value in flatten(trial.config or {}).items()}
        for trial in trials
    ]
    keys = dict.fromkeys(key for config in configs for key in config if key != "seed")
    axes = [key for key in keys if len({str(config.get(key)) for config in configs}) > 1]
    entries, records, repeats = [], [], dict[str, int]()
    for trial, config in zip(trials, configs, strict=True):
        setting = short_hash({key: config.get(key) for key in keys})
        repeats[setting] = repeats.get(setting, -1) + 1
        config = {"seed": repeats[setting]} | config
        rows = _rows(trial.metrics or {})
        entry = Entry(short_hash([config, rows, repeats[setting]]), setting, config)
        entry.axes = {key: config.get(key) for key in axes}
        error = str(trial.error).strip().splitlines()[-1] if trial.error else None
        error = error or (None if len(rows[0]) > 1 else "It reported no number.")
        entries.append(entry)
        records.append(
            Record(entry.id, "failed" if error else "done", config, rows=[] if error else rows, error=error)
        )
    folder = ResultFolder(out)
    folder.claim(name)
    with held(folder.storage, dict):
        folder.write_manifest(Manifest(name, trials=entries))
        folder.storage.delete("best.yaml")  # of a search that ran here before
        for record in records:
            folder.write_record(record)
        return write_report(folder).table
