"""`mi-ray status`, `report` and `export`: they read a result folder, also while a sweep writes to it."""

import textwrap
import zipfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mi_ray.cli.output import print_json, print_table, print_text
from mi_ray.errors import InputError

if TYPE_CHECKING:
    from mi_ray.analysis.report import Report

FolderArgument = Annotated[str, typer.Argument(metavar="DIR", help="A result folder.")]
STATUSES = ("done", "running", "failed", "missing")
LISTED = 40
MERGED = "results/merged"


def status(
    folder: FolderArgument, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Count a sweep's trials: done, running, failed, missing."""
    from mi_ray.store.folder import ResultFolder

    results = ResultFolder(folder)
    manifest = results.manifest()
    states = list({state.entry.id: state for state in results.states(manifest.all_trials)}.values())
    counts = dict.fromkeys(STATUSES, 0) | Counter(state.status for state in states)
    earlier = len(set(results.stored_ids()) - {state.entry.id for state in states})
    header = ["trial_id", "status", "settings", "detail"]
    rows = [[state.entry.id, state.status, state.entry.label, state.detail] for state in states]
    if as_json:
        trials = [dict(zip(header, row, strict=True)) for row in rows]
        return print_json({"name": manifest.name, **counts, "earlier": earlier, "trials": trials})
    print_text(f"{manifest.name}: " + ", ".join(f"{count} {name}" for name, count in counts.items()))
    if earlier:
        print_text(f"{earlier} more are kept from earlier runs with other settings or data.")
    if unfinished := sorted(
        (row for row in rows if row[1] in STATUSES[1:]), key=lambda row: STATUSES.index(row[1])
    ):
        print()
        print_table(header, unfinished[:LISTED])
        if len(unfinished) > LISTED:
            print_text(f"and {len(unfinished) - LISTED} more; --json lists them all.")


def print_report(report: "Report") -> None:
    if report.summary is not None:
        print()
        print_table(
            [str(name) for name in report.summary.columns], report.summary.head(LISTED).to_numpy().tolist()
        )
    if report.effects is not None:
        print()
        print_table(list(report.effects.columns), report.effects.head(LISTED).to_numpy().tolist())
        print_text("\n" + "\n".join(report.sentences[:LISTED]))
    for paragraph in report.headlines:
        print_text("\n" + textwrap.fill(paragraph, 100))
    print_text(f"\nReport: {report.path}")


def report(
    folder: Annotated[list[str], typer.Argument(metavar="DIR...", help="One result folder, or several.")],
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help=f"Default: the folder itself; for several, {MERGED}."),
    ] = None,
) -> None:
    """Rebuild the tables, figures and report from the stored trials, or draw a Monitor's folder as curves."""
    from mi_ray.store.folder import ResultFolder
    from mi_ray.store.monitor_log import MonitorLog
    from mi_ray.store.storage import open_storage

    locations = [folder] if isinstance(folder, str) else folder
    if len(locations) == 1 and (log := MonitorLog(locations[0])).exists:
        from mi_ray.analysis.monitor_report import write_monitor_report

        return print_report(write_monitor_report(log, open_storage(out or locations[0])))
    folders = [ResultFolder(each) for each in locations]
    for each in folders:
        each.manifest()
    from mi_ray.analysis.report import write_merged_report, write_report

    target = open_storage(out or (MERGED if len(folders) > 1 else folders[0].location))
    if len(folders) == 1 and target.location == folders[0].location:
        return print_report(write_report(folders[0]))
    print_report(write_merged_report(folders, target))


def export(
    folder: FolderArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.zip", help="Default: the folder's name + .zip.")
    ] = None,
) -> None:
    """Write a small archive (configs, results, versions; no weights) for a colleague."""
    from mi_ray.analysis.study import Study
    from mi_ray.store.archive import archive
    from mi_ray.store.folder import MANIFEST, ResultFolder
    from mi_ray.store.storage import LocalStorage
    from mi_ray.tables.writing import write_csv

    results = ResultFolder(folder)
    # The stored trials may be newer than results.csv, as while a sweep runs.
    content = archive(results, {"results.csv": write_csv(Study.read(results).table).encode()})
    out = (out or Path(f"{Path(results.location).name}.zip")).absolute()
    if out.exists() and not (zipfile.is_zipfile(out) and zipfile.Path(out, MANIFEST).exists()):
        raise InputError(f"{out} exists and is not an earlier export. Name another file with --out.")
    LocalStorage(out.parent).write(out.name, content)
    print_text(out)
    typer.echo(
        "Unzip it into DIR. Then `mi-ray report DIR`, or `mi-ray run DIR/sweep.yaml` to rerun.", err=True
    )
