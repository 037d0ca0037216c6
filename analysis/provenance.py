"""The parts of every report that say what ran, and what did not."""

from collections import Counter

import pandas as pd

from mi_ray.analysis.page import PageSection, Table
from mi_ray.analysis.study import Study


def _counted(count: int, noun: str = "trial") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _used_data(study: Study) -> dict[str, dict]:
    used = dict.fromkeys(value for entry in study.manifest.trials for value in entry.data.values())
    return {key: study.manifest.data[key] for key in used if key in study.manifest.data}


def notices(study: Study, earlier: int) -> list[str]:
    """What a reader must know before the answer."""
    counts = Counter({state.entry.id: state.status for state in study.states}.values())
    found = []
    if stand_ins := list(dict.fromkeys(d["source"] for d in _used_data(study).values() if d["stand_in"])):
        found.append(f"Stand-in data, not the paper's: {'; '.join(stand_ins)}.")
    if study.manifest.preset == "smoke":
        found.append("This is the smoke preset. It checks that the sweep runs; its numbers mean nothing.")
    if counts["failed"]:
        found.append(f"{_counted(counts['failed'])} failed, and every figure and verdict leaves them out.")
    if unfinished := counts["running"] + counts["missing"]:
        found.append(
            f"The sweep is not finished: this report lacks {_counted(unfinished)} of {counts.total():,}."
        )
    if counts["stopped"]:
        found.append(f"The search stopped {_counted(counts['stopped'])} early. Correlations leave them out.")
    for choice in (study.manifest.tuning or {}).get("choices", ()):
        found += [f"Tuning {choice['setting']}: {choice['remark']}"] * bool(choice["remark"])
    if study.manifest.tuning and not study.manifest.trials:
        found.append("The sweep is not finished: it is still tuning.")
    if earlier:
        found.append(
            f"This folder also keeps {_counted(earlier)} with other settings or data, in earlier_results.csv. "
            "None of them is used here."
        )
    return found


def _problems(study: Study) -> PageSection:
    blocks = []
    failed = [
        {"trial": state.entry.id, "settings": state.entry.label, "cause": state.detail[:500]}
        for state in study.states
        if state.status == "failed"
    ]
    if failed:
        blocks.append(
            Table(pd.DataFrame(failed), "Failed trials. Each one's record in trials/ has the traceback.")
        )
    if warned := Counter(warning for record in study.records.values() for warning in record.warnings):
        blocks.append(Table(pd.DataFrame(warned.most_common(20), columns=["warning", "trials"])))
    return PageSection("Failures and warnings", list(blocks))


def _what_ran(study: Study) -> PageSection:
    records = list(study.records.values())
    facts = []
    for fingerprint, data in _used_data(study).items():
        sizes = ", ".join(f"{count:,} {split}" for split, count in data["images"].items())
        about = f"{data['source']}. {data['side']}×{data['side']} pixels; {sizes}. Fingerprint {fingerprint}."
        facts.append(("data", " ".join([about, *data["notes"]])))
    weights = {
        f"{info['architecture']}: {info['weights']}"
        for record in records
        if {"architecture", "weights"} <= (info := record.info.get("encoder", {})).keys()
    }
    facts += [("starting weights", text) for text in sorted(weights)]
    machines = Counter(
        f"{ran['device']}, {record.info.get('precision', 'float32')}, {_counted(ran['threads'], 'thread')}; "
        + ", ".join(f"{name} {version}" for name, version in ran["packages"].items())
        for record in records
        if (ran := record.environment)
    )
    facts += [(_counted(count), text) for text, count in machines.most_common(12)]
    if seconds := sum(record.seconds or 0 for record in records):
        facts.append(("time", f"{seconds / 60:.1f} minutes, summed over {_counted(len(records))}"))

    entries = [entry for entry in study.manifest.trials if not entry.control] or study.manifest.trials
    values: dict[str, dict[str, None]] = {}
    for entry in {entry.setting: entry for entry in entries}.values():
        for key, value in entry.config.items():
            if value is not None and value != [] and len(values.setdefault(key, {})) <= 12:
                values[key][f"{value:g}" if isinstance(value, float) else str(value)] = None
    values["seed"] = dict.fromkeys(str(entry.config.get("seed", 0)) for entry in entries)
    sections: dict[str, list[str]] = {}
    for key, seen in values.items():
        section, _, name = key.partition(".")
        shown = " | ".join(list(seen)[:12]) + (" | …" if len(seen) > 12 else "")
        sections.setdefault(section, []).append(f"{name} = {shown}" if name else shown)
    settings = [(section, "; ".join(keys)) for section, keys in sections.items()]
    return PageSection(
        "What ran",
        [
            *([Table(pd.DataFrame(facts, columns=["", "what"]))] if facts else []),
            Table(
                pd.DataFrame(settings, columns=["section", "settings"]), "results.csv has each trial's own."
            ),
        ],
    )


def provenance_sections(study: Study) -> list[PageSection]:
    return [_problems(study), _what_ran(study)]
