"""Writes a result folder's tables, figures and `report.html`."""

import base64
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd

from mi_ray.analysis.ablation.sections import EffectsLead, effects_lead, tuning_section
from mi_ray.analysis.claims import findings_table
from mi_ray.analysis.figures import STYLE, figure_files
from mi_ray.analysis.fonts import fit_fonts, undrawn_warning
from mi_ray.analysis.merging import merged_study
from mi_ray.analysis.page import Notice, Page, PageSection, Plot, Table
from mi_ray.analysis.provenance import notices, provenance_sections
from mi_ray.analysis.stats.precisions import mixed_precisions
from mi_ray.analysis.study import Study
from mi_ray.config.catalog import built_in_reports
from mi_ray.errors import InputError
from mi_ray.store.folder import MANIFEST, ResultFolder
from mi_ray.store.monitor_log import MONITORED
from mi_ray.store.storage import Storage
from mi_ray.tables.writing import write_csv

SHOWN_ROWS = 200
logger = logging.getLogger("mi_ray")


@dataclass
class Report:
    path: str
    table: pd.DataFrame  # results.csv
    summary: pd.DataFrame | None
    headlines: list[str]
    effects: pd.DataFrame | None = None  # as people read it
    sentences: list[str] = field(default_factory=list)  # one for each row of `effects`


def _shown(value: Any) -> str:
    if value is None or (pd.api.types.is_scalar(value) and pd.isna(value)):
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _build(study: Study) -> Page:
    if study.results.empty:
        return Page("", ["No trial has finished, so there is no answer."])
    name = study.manifest.report if study.manifest.report in built_in_reports() else "general"
    if study.manifest.trainable == "encoder" and not {"accuracy", "mi_class_bits"} <= set(study.results):
        name = "general"  # the chapter 5 questions need both
    try:
        return import_module(f"mi_ray.analysis.reports.{name}").build(study)
    except Exception as error:
        # A night's results must still be readable if a changed space defeats the sweep's own analysis.
        logger.debug("The analysis failed.", exc_info=True)
        problem = (
            f"The analysis {name!r} could not be made for these trials ({error!r}); results.csv is whole."
        )
        logger.warning(problem)
        return Page("", ["There is no answer in words."], notices=[problem])


def _effects(study: Study) -> EffectsLead | None:
    try:
        return effects_lead(study)
    except Exception as error:  # as above: the rest of the report must still be written
        logger.debug("The effects failed.", exc_info=True)
        logger.warning(f"The effects could not be made for these trials ({error!r}); results.csv is whole.")
        return None


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:100]


def _rendered(block: Any, storage: Storage, written: set[str]) -> dict[str, Any]:
    """A block as the template takes it. Figures and named tables are also stored as files."""
    files: dict[str, bytes] = {}
    shown: dict[str, Any]
    if isinstance(block, Plot):
        files = {
            f"figures/{_file_name(block.name)}.{key}": each
            for key, each in figure_files(block.figure).items()
        }
        image = base64.b64encode(next(iter(files.values()))).decode()
        shown = {"image": image, "width": round(block.figure.get_figwidth() * 105), "caption": block.caption}
        shown["undrawn"] = fit_fonts(block.figure)
    elif isinstance(block, Table):
        if block.name:
            saved = block.files or {"csv": write_csv(block.frame).encode()}
            files = {
                f"tables/{_file_name(block.name)}.{suffix}": content for suffix, content in saved.items()
            }
        rows = [
            [_shown(cell) for cell in row] for row in block.frame.head(SHOWN_ROWS).itertuples(index=False)
        ]
        cut = (
            f" The first {SHOWN_ROWS} of {len(block.frame):,} rows." if len(block.frame) > SHOWN_ROWS else ""
        )
        shown = {
            "header": list(map(_shown, block.frame.columns)),
            "rows": rows,
            "caption": block.caption + cut,
        }
    else:
        shown = {"notice": block.text} if isinstance(block, Notice) else {"text": block}
    for name, stored in files.items():
        storage.write(name, stored)
    written.update(files)
    return shown


def _remove_outdated(storage: Storage, written: set[str]) -> None:
    """Only files that an earlier report wrote: a user's own, put beside them, stay."""
    for name in set((storage.read(".report-files") or b"").decode().splitlines()) - written:
        if re.fullmatch(r"(figures|tables)/[\w.-]+|earlier_results\.csv", name):
            storage.delete(name)
    storage.write(".report-files", "\n".join(sorted(written)).encode())


def write_report(folder: ResultFolder) -> Report:
    study = Study.read(folder)
    return _write(study, folder.storage, study.earlier(), [])


def check_unclaimed(out: Storage) -> None:
    """A report may replace an earlier one, but neither a sweep's nor a user's own files."""
    if {MANIFEST, MONITORED} & set(out.list()):
        raise InputError(f"{out.location} is a result folder with a report of its own. Give another --out.")
    if out.read(".report-files") is None and {"results.csv", "report.html"} & set(out.list()):
        raise InputError(f"{out.location} holds a results.csv or report.html of yours. Give another --out.")


def write_page(out: Storage, name: str, question: str, page: Page, table: pd.DataFrame) -> Report:
    """A report that is no sweep's. Call it within the figures' style."""
    written = set[str]()
    out.write("results.csv", write_csv(table).encode())
    sections = _rendered_sections(page.sections, out, written)
    _remove_outdated(out, written)
    _write_html(out, name=name, question=question, notices=page.notices, page=page, sections=sections)
    summary = None if page.summary is None else page.summary.map(_shown)
    return Report(f"{out.location}/report.html", table, summary, [*page.notices, *page.answer])


def _rendered_sections(
    sections: list[PageSection], storage: Storage, written: set[str]
) -> list[dict[str, Any]]:
    return [
        {"title": section.title, "blocks": [_rendered(block, storage, written) for block in section.blocks]}
        for section in sections
        if section.blocks
    ]


def _write_html(storage: Storage, **parts: Any) -> None:
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = templates.from_string((Path(__file__).parent / "report.html").read_text("utf-8"))
    parts = {"preset": "", "description": "", "lead": [], "sentences": []} | parts
    blocks = [*parts["lead"], *(block for section in parts["sections"] for block in section["blocks"])]
    if undrawn := [text for block in blocks for text in block.get("undrawn", ())]:
        parts["notices"] = [*parts["notices"], undrawn_warning(undrawn)]
        logger.warning(parts["notices"][-1])
    html = template.render(parts)
    storage.write("report.html", html.encode())


def write_merged_report(folders: Sequence[ResultFolder], out: Storage) -> Report:
    """One report on the trials of several folders. It changes none of them."""
    check_unclaimed(out)
    study, differences = merged_study([Study.read(folder) for folder in folders])
    for difference in differences:
        logger.warning(difference)
    return _write(study, out, pd.DataFrame({"trial_id": []}), differences)


def _write(study: Study, storage: Storage, earlier: pd.DataFrame, differences: list[str]) -> Report:
    written = set[str]()
    storage.write("results.csv", write_csv(study.table).encode())
    if len(earlier):
        storage.write("earlier_results.csv", write_csv(earlier).encode())
        written.add("earlier_results.csv")
    with matplotlib.rc_context(STYLE):
        page, effects = _build(study), _effects(study)
        sections: list[PageSection] = [tuning_section(study), *page.sections, *provenance_sections(study)]
        # A built-in sweep answers its own question first, unless it was made into an ablation.
        if effects and study.manifest.report != "general" and not study.is_ablation:
            if effects.has_intervals and study.manifest.trainable == "encoder":
                sections.insert(0, PageSection("Against the baseline", [*effects.blocks, *effects.sentences]))
            effects = None
        if page.findings:  # the page has its own layout for them; this stores the file
            _rendered(findings_table(page.findings), storage, written)
        lead = [_rendered(block, storage, written) for block in (effects.blocks if effects else ())]
        rendered = _rendered_sections(sections, storage, written)
    _remove_outdated(storage, written)
    question, _, description = study.manifest.question.partition("\n")
    for mixed in mixed_precisions([study.table]):
        logger.warning(mixed)
        differences = [*differences, mixed]
    warnings = [*differences, *notices(study, earlier["trial_id"].nunique()), *page.notices]
    _write_html(
        storage,
        name=study.manifest.name,
        preset=study.manifest.preset,
        question=question or study.manifest.name,
        description=description.strip() if not page.background else "",
        notices=warnings,
        lead=lead,
        sentences=effects.sentences if effects else [],
        page=page,
        sections=rendered,
    )
    summary = None if page.summary is None else page.summary.map(_shown)
    report = Report(f"{storage.location}/report.html", study.table, summary, [*page.notices, *page.answer])
    if effects:
        report.effects, report.sentences = effects.summary, [*effects.sentences, *effects.warnings]
    return report
