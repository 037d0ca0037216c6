"""What the repository keeps of a run: its findings, and what made them."""

import json
import os
import platform
import subprocess
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.findings.runs import FindingsRun
from mi_ray.analysis.claims import findings_table
from mi_ray.analysis.study import Study
from mi_ray.errors import InputError
from mi_ray.store.folder import ResultFolder

STORED = Path(__file__).parent / "summaries"
DECIDING = ["mi_ray", "analysis", "sweeps", "trainables", "benchmarks/findings/runs.py"]

Summary = dict[str, Any]


def option(variable: str) -> str:
    return f"--{variable.replace('_', '-')}"


def command(run: FindingsRun) -> str:
    """With placeholders for the data, whose paths are one machine's."""
    data = (f"{option(name)} {name.upper()}" for name in run.data)
    return " ".join(["python -m benchmarks.findings run", run.sweep.name, *data])


def committed_state(root: Path = Path(__file__).parents[2]) -> str:
    """The commit that holds the rules and the code. A figure that no commit can give again is not stored."""

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=root, check=True, capture_output=True, text=True).stdout

    if changed := git("status", "--porcelain", "--", *DECIDING).splitlines():
        raise InputError(f"{changed[0][3:]} differs from the last commit. Commit it before the run.")
    return git("rev-parse", "--short", "HEAD").strip()


def summary_of(run: FindingsRun, out: Path, commit: str) -> Summary:
    study = Study.read(ResultFolder(out))
    if unfinished := sum(state.status != "done" for state in study.states):
        raise InputError(
            f"{unfinished} trials in {out} are not done, so nothing is stored. Try --retry-failed."
        )
    judged = import_module(f"mi_ray.analysis.reports.{run.sweep.report}").build(study).findings
    if not (findings := [each for each in judged if run.covers(run.sweep.report, each.name)]):
        raise InputError(f"{out / 'report.html'} judges no claim, so nothing is stored. It says why.")
    claims = findings_table(findings).frame
    records = study.records.values()
    devices = sorted({f"{each.environment['device']} ({each.environment['cpu']})" for each in records})
    return {
        "report": run.sweep.report,
        "command": command(run),
        "commit": commit,
        "date": date.today().isoformat(),
        "machine": f"{platform.machine()}, {os.cpu_count()} cores; {', '.join(devices)}",
        "precision": sorted({str(each.info.get("precision")) for each in records}),
        "trials": len(records),
        "looks": study.looks and [study.looks.first, study.looks.last],
        "data": {fingerprint: each["images"] for fingerprint, each in study.manifest.data.items()},
        "findings": json.loads(claims.to_json(orient="records", double_precision=4)),
    }


def store(name: str, summary: Summary) -> None:
    """One line for each field, and one for each finding."""

    def text(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    fields = [f" {text(key)}: {text(value)}" for key, value in summary.items() if key != "findings"]
    findings = ",\n".join(f"  {text(each)}" for each in summary["findings"])
    lines = ",\n".join([*fields, f' "findings": [\n{findings}\n ]'])
    (STORED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n", "utf-8")


def load() -> dict[str, Summary]:
    return {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(STORED.glob("*.json"))}
