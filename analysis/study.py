"""A result folder, read into tables."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mi_ray.analysis.reports import open_settings_of
from mi_ray.analysis.stats.sequential import Looks
from mi_ray.config.column_names import free_name, is_built_in
from mi_ray.store.folder import MANIFEST, ResultFolder, TrialState
from mi_ray.store.manifest import BASE_ARM, Entry, Manifest
from mi_ray.store.records import Record

LEADING = ("trial_id", "status", "task", "setting", "arm", "control", "control_id", "seed")
PRECISIONS = {
    "precision": "precision_used",
    "encoder_precision": "encoder_precision_used",
}  # record's -> column
OWN_COLUMNS = {*LEADING, *PRECISIONS.values(), "seconds", "error"} - {"task"}
logger = logging.getLogger("mi_ray")


def _cell(value: Any) -> Any:
    return "+".join(map(str, value)) if isinstance(value, list) else value


def _identity(entry: Entry) -> dict[str, Any]:
    columns = {"trial_id": entry.id, "setting": entry.setting, "arm": entry.arm, "control": entry.control}
    settings = entry.config | {
        key: _cell(value) for key, value in entry.config.items() if type(value) is list
    }
    # An axis that sets a whole section, such as `negatives`, gets a column of its own.
    settings |= {key: value for key, value in entry.axes.items() if settings.get(key) is None}
    fingerprints = {f"{key}.fingerprint": value for key, value in entry.data.items()}
    return columns | {"control_id": entry.control_id} | settings | fingerprints


def _apart(named: dict[str, Any], record: Record | None) -> dict[str, Any]:
    """A metric that is called as one of the table's own columns, such as `error`, becomes `custom_error`."""
    custom = record.info.get("measures", {}) if record else {}
    taken = OWN_COLUMNS | (record.config.keys() & custom.keys() if record and custom else set())
    renamed = {}
    for name in taken & named.keys():
        renamed[name] = free_name(name, {name, *named})
        renamed[f"val_{name}"] = f"val_{renamed[name]}"
    return {renamed.get(name, name): value for name, value in named.items()} if renamed else named


def _custom_metrics(record: Record) -> dict[str, Any]:
    """Their descriptions, by column. An older record has none, and they are what no built-in measure gives."""
    if "measures" in record.info or not record.config.get("measure.custom"):
        return record.info.get("measures", {})
    return {
        name: {}
        for row in record.rows[:1]
        for name in row
        if not (is_built_in(name) or name.startswith("val_"))
    }


def with_its_folder(table: pd.DataFrame, file: Path) -> pd.DataFrame:
    """A results.csv that is named as a file is read as it is, but the trials beside it may know better."""
    if (
        file.name == "results.csv"
        and (file.parent / MANIFEST).is_file()
        and {"trial_id", "status"} <= {*table}
    ):
        stored = Study.read(ResultFolder(file.parent)).table
        table.attrs |= {key: stored.attrs[key] for key in stored.attrs.keys() & {"measures"}}
        done = [int((each["status"] == "done").sum()) for each in (table, stored)]
        if done[0] != done[1]:
            logger.warning(
                f"{file} has {done[0]} finished row(s), and its stored trials have {done[1]}. To use those, give "
                "the folder."
            )
    return table


def tidy_table(states: list[TrialState]) -> pd.DataFrame:
    """One line for each row of each finished trial, and one for each other trial."""
    lines, settings, measures, ran = [], dict[str, Any](), dict[str, Any](), dict[str, Any]()
    for state in states:
        identity, record = _identity(state.entry), state.record
        settings |= identity
        info = record.info if record else {}
        used = {column: info[name] for name, column in PRECISIONS.items() if name in info}
        ran |= used
        ending = used | {
            "status": state.status,
            "seconds": record and record.seconds,
            "error": record and record.error,
        }
        for row in (record.rows if record else None) or [{}]:
            row = _apart(row, record)
            measures |= row
            lines.append(identity | row | ending)
    leading = [name for name in LEADING if name != "task" or "task" in measures or not measures]
    table = pd.DataFrame(
        lines, columns=list(dict.fromkeys([*leading, *settings, *measures, *ran, "seconds", "error"]))
    )
    for record in (state.record for state in states if state.record):
        if own := _apart(_custom_metrics(record), record):
            table.attrs.setdefault("measures", {}).update(own)
    return table


@dataclass
class Study:
    folder: ResultFolder
    manifest: Manifest
    states: list[TrialState]

    @classmethod
    def read(cls, folder: ResultFolder) -> "Study":
        manifest = folder.manifest()
        return cls(folder, manifest, folder.states(manifest.trials))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every trial of the latest run, whatever its status: `results.csv`."""
        table = tidy_table(self.states)
        table.attrs["axes"] = self.axes
        # The rule travels with the table: without it, sequential results would get too narrow an interval.
        rule = {f"decide.{key}": value for key, value in (self.manifest.decide or {}).items()}
        return table.assign(**rule) if rule else table

    @cached_property
    def results(self) -> pd.DataFrame:
        """The rows of the trials that are done."""
        return self.table[self.table["status"] == "done"].reset_index(drop=True).infer_objects()

    @cached_property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(key for entry in self.manifest.trials for key in entry.axes))

    @property
    def looks(self) -> Looks | None:
        """When `decide` looked at the results. Any interval on them must allow for that."""
        rule = self.manifest.decide
        return Looks(rule["first_look"], rule["max_seeds"]) if rule else None

    @property
    def is_ablation(self) -> bool:
        """`decide` makes one of any sweep that has no claims of its own to go by."""
        by_effects = bool(self.manifest.decide) and not open_settings_of(self.manifest.report)
        return by_effects or any(entry.arm == BASE_ARM for entry in self.manifest.trials)

    @cached_property
    def records(self) -> dict[str, Record]:
        return {
            state.entry.id: state.record for state in self.states if state.record and state.status == "done"
        }

    def curve(self, name: str, most: int | None = None) -> pd.DataFrame:
        """A named curve of the done trials (the first `most`), long, with each trial's place in the sweep."""
        having = [s for s in self.states if s.record and s.status == "done" and name in s.record.curves]
        lines = []
        for state in having[:most]:
            entry, curve = state.entry, _apart(self.records[state.entry.id].curves[name], state.record)
            place = {"trial_id": entry.id, "setting": entry.setting, "seed": entry.config.get("seed", 0)}
            place |= {"arm": entry.arm, "control": entry.control}
            place |= {key: entry.axes.get(key, _cell(entry.config.get(key))) for key in self.axes}
            lines += [
                place | dict(zip(curve, values, strict=True)) for values in zip(*curve.values(), strict=True)
            ]
        return pd.DataFrame(lines)

    def earlier(self) -> pd.DataFrame:
        """Stored trials that the latest run did not ask for: other settings, data or code."""
        others = sorted(set(self.folder.stored_ids()) - {entry.id for entry in self.manifest.all_trials})
        states = [
            TrialState(
                Entry(record.trial_id, "", record.config, data=record.fingerprints), record.status, record
            )
            for record in filter(None, map(self.folder.record, others))
        ]
        return tidy_table(states).drop(columns=["setting", "arm", "control", "control_id"])
