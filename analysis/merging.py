"""Several result folders, or tables, as one. Whatever differs between them is named."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mi_ray.analysis.stats.columns import mixed_versions
from mi_ray.analysis.stats.precisions import mixed_precisions
from mi_ray.analysis.study import Study, with_its_folder
from mi_ray.errors import InputError
from mi_ray.store.folder import MANIFEST, ResultFolder, TrialState
from mi_ray.tables.table import column_key, read_table

FOLDER = "folder"  # the axis of trials that nothing else tells apart


def _names(places: Sequence[str]) -> list[str]:
    """As short as keeps them apart."""
    short = [Path(place).name for place in places]
    return short if len(set(short)) == len(short) else list(places)


def _facts(study: Study) -> dict[str, set[str]]:
    """What must be alike for two folders' numbers to be comparable."""
    facts: dict[str, set[str]] = {}
    for entry in study.manifest.trials:
        if "data" in entry.data:
            source = study.manifest.data.get(entry.data["data"], {}).get("source", "images")
            facts.setdefault("data", set()).add(f"{source}, fingerprint {entry.data['data'][:8]}")
    for state in study.states:
        if state.record and state.status == "done":
            if not state.entry.control:
                facts.setdefault("precision", set()).add(state.record.info.get("precision", "float32"))
            for name, version in state.record.versions.items():
                facts.setdefault(f"the version of {name}", set()).add(str(version))
    return facts


def _fixed_settings(study: Study) -> dict[str, set[str]]:
    """The keys that have one value in all of its trials."""
    values: dict[str, set[str]] = {}
    for entry in {entry.setting: entry for entry in study.manifest.trials if not entry.control}.values():
        for key, value in entry.config.items():
            values.setdefault(key, set()).add(str(value))
    is_kept = lambda key: key != "seed" and not key.endswith(".path")  # noqa: E731 - contents count, not places
    return {key: seen for key, seen in values.items() if len(seen) == 1 and is_kept(key)}


def _differences(
    studies: Sequence[Study], names: Sequence[str], describe: Callable[[Study], dict[str, set[str]]]
) -> dict[str, str]:
    described, found = [describe(study) for study in studies], {}
    for what in dict.fromkeys(what for facts in described for what in facts):
        having = {name: facts[what] for name, facts in zip(names, described, strict=True) if what in facts}
        if len({frozenset(values) for values in having.values()}) > 1:
            found[what] = "; ".join(f"{name} has {' and '.join(sorted(own))}" for name, own in having.items())
    return found


def _place(state: TrialState) -> tuple[Any, ...]:
    return state.entry.arm, str(state.entry.axes), state.entry.control, state.entry.config.get("seed")


def _collide(states: Iterable[TrialState]) -> bool:
    """Whether two different trials would pass for the same run."""
    places = [_place(state) for state in states if not state.entry.control]
    return len(set(places)) < len(places)


def merged_study(studies: Sequence[Study]) -> tuple[Study, list[str]]:
    """One study of all the trials, each once, and a warning for each way in which the folders differ."""
    first = studies[0]
    if len(studies) == 1:
        return first, []
    places = [study.folder.location for study in studies]
    if len(set(places)) < len(places):
        raise InputError("The same folder is given twice. Give each once.")
    if len(kinds := {study.manifest.trainable for study in studies}) > 1:
        raise InputError(
            f"These folders hold different kinds of trial: {' and '.join(sorted(kinds))}. Give one."
        )
    names, axes = _names(places), list(dict.fromkeys(axis for study in studies for axis in study.axes))
    has_arms = any(entry.arm for study in studies for entry in study.manifest.trials)
    settings = _differences(studies, names, _fixed_settings)
    warnings = [
        f"The folders differ in {what}: {how}."
        for what, how in (_differences(studies, names, _facts) | settings).items()
        if what not in axes
    ]

    kept: dict[tuple[str, str | None], tuple[int, TrialState]] = {}
    for index, study in enumerate(studies):
        for state in study.states:
            entry = state.entry
            if not entry.control:
                own = {axis: entry.axes.get(axis, entry.config.get(axis)) for axis in axes}
                entry = replace(entry, axes=own, arm=entry.arm or (names[index] if has_arms else None))
            key = entry.id, entry.arm
            if key not in kept or (state.status == "done" and kept[key][1].status != "done"):
                kept[key] = index, replace(state, entry=entry)
    states = [state for _, state in kept.values()]
    if _collide(states) or (settings and not axes and not has_arms):
        # Folders with the same settings and data are more seeds of one thing, and take the first one's name.
        kinds_of = [str([_fixed_settings(study), _facts(study).get("data")]) for study in studies]
        for labels in ([names[kinds_of.index(kind)] for kind in kinds_of], names):
            states = [
                replace(state, entry=replace(state.entry, axes=state.entry.axes | {FOLDER: labels[index]}))
                for index, state in kept.values()
            ]
            if not _collide(states):
                break

    manifests = [study.manifest for study in studies]
    rules = [manifest.decide for manifest in manifests if manifest.decide]
    looks = {"first_look": min, "max_seeds": max}
    manifest = replace(
        first.manifest,
        name=" + ".join(names),
        report=first.manifest.report if len({each.report for each in manifests}) == 1 else "general",
        search=None,
        data={key: about for each in manifests for key, about in each.data.items()},
        trials=[state.entry for state in states],
        decide=rules[0] | {key: pick(rule[key] for rule in rules) for key, pick in looks.items()}
        if rules
        else None,
        tuning=None,
        tuning_trials=[],
    )
    return Study(first.folder, manifest, states), warnings


def _is_folder(source: object) -> bool:
    return not isinstance(source, pd.DataFrame) and (
        "://" in str(source) or Path(str(source), MANIFEST).expanduser().is_file()
    )


def _table(source: pd.DataFrame | str | os.PathLike[str]) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source.reset_index([name for name in source.index.names if name and name not in source])
    if Path(source).is_dir() and not Path(source, "results.csv").is_file():
        raise InputError(f"{source} is not a result folder: it has no {MANIFEST}. Give a run's --out.")
    file = Path(source, "results.csv") if Path(source).is_dir() else Path(source)
    return with_its_folder(read_table(file), file)


def merged_table(sources: Sequence[Any]) -> tuple[pd.DataFrame, list[str]]:
    """One table of all the runs in these DataFrames, files and result folders, and the warnings."""
    if not sources or not all(isinstance(each, pd.DataFrame | str | os.PathLike) for each in sources):
        raise InputError("Give a DataFrame, a table's file or a result folder; or a list of those.")
    paths = [os.path.realpath(each) for each in sources if not isinstance(each, pd.DataFrame)]
    if len(set(paths)) < len(paths):
        raise InputError("The same table or folder is given twice, and would count twice. Give each once.")
    studies = [Study.read(ResultFolder(source)) for source in sources if _is_folder(source)]
    study, warnings = merged_study(studies) if studies else (None, [])
    frames = [study.table] if study else []
    frames += [_table(source) for source in sources if not _is_folder(source)]
    if len(studies) < len(sources):  # a folder's own records have told of its versions
        warnings += mixed_versions(frames)
    warnings += mixed_precisions(frames)
    if len(frames) == 1:
        return frames[0], warnings
    spelling = {column_key(name): name for frame in reversed(frames) for name in frame.columns}
    table = pd.concat([frame.rename(columns=lambda name: spelling[column_key(name)]) for frame in frames])
    table.attrs = {
        "measures": {key: each for frame in frames for key, each in frame.attrs.get("measures", {}).items()}
    }
    for what, column in (("data", "data.fingerprint"), ("precision", "train.precision")):
        if len({frozenset(frame[column].dropna()) for frame in frames if column in frame}) > 1:
            warnings.append(f"The tables differ in {what}: see their {column}.")
    if {"trial_id", "status", "arm", "task"} <= set.intersection(*(set(frame) for frame in frames)):
        table = table[~table.duplicated([name for name in table if name not in ("seconds", "error")])]
    return table, warnings
