"""Writes a result folder's tables, figures and `report.html`."""

import base64
import io
import logging
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd

from mi_ray.analysis.figures import STYLE
from mi_ray.analysis.page import Notice, Page, PageSection, Plot, Table
from mi_ray.analysis.provenance import notices, provenance_sections
from mi_ray.analysis.study import Study
from mi_ray.config.catalog import built_in_reports
from mi_ray.store.folder import ResultFolder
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


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:100]


def _rendered(block: Any, storage: Storage, written: set[str]) -> dict[str, Any]:
    """A block as the template takes it. Figures and named tables are also stored as files."""
    files: dict[str, bytes] = {}
    shown: dict[str, Any]
    if isinstance(block, Plot):
        for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            content = io.BytesIO()
            block.figure.savefig(content, format=suffix, dpi=200, metadata=metadata)
            block.figure.set_layout_engine("none")  # laid out once, for both files
            files[f"figures/{_file_name(block.name)}.{suffix}"] = content.getvalue()
        image = base64.b64encode(next(iter(files.values()))).decode()
        shown = {"image": image, "width": round(block.figure.get_figwidth() * 105), "caption": block.caption}
    elif isinstance(block, Table):
        if block.name:
            files[f"tables/{_file_name(block.name)}.csv"] = write_csv(block.frame).encode()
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
    study, storage, written = Study.read(folder), folder.storage, set[str]()
    storage.write("results.csv", write_csv(study.table).encode())
    if len(earlier := study.earlier()):
        storage.write("earlier_results.csv", write_csv(earlier).encode())
        written.add("earlier_results.csv")
    with matplotlib.rc_context(STYLE):
        page = _build(study)
        sections: list[PageSection] = [*page.sections, *provenance_sections(study)]
        rendered = [
            {
                "title": section.title,
                "blocks": [_rendered(block, storage, written) for block in section.blocks],
            }
            for section in sections
            if section.blocks
        ]
    _remove_outdated(storage, written)
    question, _, description = study.manifest.question.partition("\n")
    warnings = [*notices(study, earlier["trial_id"].nunique()), *page.notices]
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    html = templates.from_string((Path(__file__).parent / "report.html").read_text("utf-8")).render(
        name=study.manifest.name,
        preset=study.manifest.preset,
        question=question or study.manifest.name,
        description=description.strip() if not page.background else "",
        notices=warnings,
        page=page,
        sections=rendered,
    )
    storage.write("report.html", html.encode())
    summary = None if page.summary is None else page.summary.map(_shown)
    return Report(f"{folder.location}/report.html", study.table, summary, [*page.notices, *page.answer])
