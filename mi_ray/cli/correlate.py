"""`mi-ray correlate`: which metric predicts a target, in a result folder or any table."""

import json
import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mi_ray.cli.output import print_json, print_table, print_text
from mi_ray.errors import InputError
from mi_ray.text import for_json

if TYPE_CHECKING:
    from mi_ray.analysis.stats.given_tables import RankedTable

logger = logging.getLogger("mi_ray")


class Format(StrEnum):
    csv = "csv"
    markdown = "markdown"
    latex = "latex"
    json = "json"


_SUFFIXES = {".csv": Format.csv, ".md": Format.markdown, ".tex": Format.latex, ".json": Format.json}


def column_option(flag: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar="COLUMN", help=text)


def correlate(
    tables: Annotated[
        list[str],
        typer.Argument(metavar="TABLE...", help="Result folders, or CSV, TSV, .xlsx or .parquet files."),
    ],
    target: Annotated[str, column_option("--target", "What the metrics should predict.")] = "accuracy",
    cluster: Annotated[
        str | None, column_option("--cluster", "Rows with the same value count as one point.")
    ] = None,
    by: Annotated[str | None, column_option("--by", "Also correlate within each of its values.")] = None,
    metric: Annotated[list[str] | None, column_option("--metric", "Rank only this one. Repeatable.")] = None,
    axis: Annotated[
        list[str] | None, column_option("--axis", "A setting whose share of variation to show. Repeatable.")
    ] = None,
    minimize: Annotated[bool, typer.Option("--minimize", help="A lower target is better.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False,
    form: Annotated[Format | None, typer.Option("--format", help="Default: by the suffix of --out.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the result here.")] = None,
) -> None:
    """Rank metrics by how well they predict a target such as accuracy."""
    from mi_ray.analysis.stats.given_tables import analyse, table_file
    from mi_ray.analysis.stats.presentation import records

    if out:
        form = form or _SUFFIXES.get(out.suffix.lower()) or (Format.json if as_json else None)
        if form is None:
            raise InputError(f"--out {out}: add --format, or end the name in {', '.join(_SUFFIXES)}.")
        if out.exists() and any(file.exists() and out.samefile(file) for file in map(table_file, tables)):
            raise InputError(f"--out {out} would overwrite an input table. Give another name.")
    elif as_json and form not in (None, Format.json):
        raise InputError(
            f"--json and --format {form} both want standard output. Drop one, or add --out FILE."
        )

    sections = analyse(
        tables, target, metrics=metric or (), axes=axis or (), cluster=cluster, by=by, minimize=minimize
    )
    for section in sections:
        for warning in section.ranking.warnings:
            logger.warning(f"{section.title}: {warning}")
    if out and form:
        _write(out, _document(sections, form))
    if as_json:
        print_json(records(sections))
    elif form and not out:
        print_text(_document(sections, form).removesuffix("\n"))
    else:
        _print(sections)


def _print(sections: list["RankedTable"]) -> None:
    from mi_ray.analysis.stats.presentation import readable_tables

    for section in sections:
        for caption, frame in readable_tables(section):
            print_text(caption)
            print_table(list(frame.columns), frame.to_numpy().tolist())
            print()
        for line in (section.ranking.verdict, *section.ranking.notes):
            print_text(line)
        if section is not sections[-1]:
            print()


def _document(sections: list["RankedTable"], form: Format) -> str:
    from mi_ray.analysis.stats.presentation import flat_table, readable_tables, records
    from mi_ray.tables import writing

    if form is Format.json:
        return json.dumps(for_json(records(sections)), indent=2) + "\n"
    if form is Format.csv:
        return writing.write_csv(flat_table(sections))
    table, words = (
        (writing.write_latex, writing.latex_comment)
        if form is Format.latex
        else (writing.write_markdown, writing.markdown_text)
    )
    blocks = []
    for section in sections:
        for caption, frame in readable_tables(section):
            blocks += [words(caption) + "\n", table(frame)]
        ranking = section.ranking
        blocks += [words(line) + "\n" for line in (ranking.verdict.text, *ranking.warnings, *ranking.notes)]
    return "\n".join(blocks)


def _write(out: Path, document: str) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(document, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"--out {out} cannot be written: {error.strerror}. Give another path.") from None
    logger.info(f"Wrote {out}")
