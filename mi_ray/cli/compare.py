"""`mi-ray compare`: which encoder is best, and how sure that is."""

import textwrap
from typing import Annotated

import typer

from mi_ray.cli.evaluate import Device, Settings
from mi_ray.cli.output import print_json, print_table, print_text
from mi_ray.text import for_json


def compare(
    encoders: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ENCODER...",
            help="Checkpoints (FILE or FILE:PREFIX), timm or Hugging Face names, trials (DIR:ID), or result "
            "folders, which stand for their best trials.",
        ),
    ] = None,
    more: Annotated[
        list[str] | None, typer.Option("--encoder", metavar="ENCODER", help="The same, as an option.")
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Images. Repeatable. Default: those the trials used."),
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the checkpoint files, if their shapes do not tell.")
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(help="Which backbone to take from each file not given as FILE:PREFIX.")
    ] = None,
    top: Annotated[int, typer.Option(help="Trials taken from a result folder, by validation accuracy.")] = 5,
    layer: Annotated[
        list[str] | None,
        typer.Option(help="Compare at this inner layer. Repeatable. `all`: every block, in one pass."),
    ] = None,
    assignments: Settings = None,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write a page, booktabs tables and PDF figures there.")
    ] = None,
) -> None:
    """Rank encoders on your images, with an interval on each difference from the best."""
    from mi_ray.cli.settings import parse_set
    from mi_ray.evaluation import comparison

    table = comparison.compare(
        [*(encoders or ()), *(more or ())],
        data or None,
        architecture=architecture,
        prefix=prefix,
        top=top,
        layers=layer or (),
        settings=parse_set(assignments),
        device=device,
        out=out,
    )
    if as_json:
        print_json(for_json(table.to_dict("records")))
    else:
        from mi_ray.analysis.comparison_words import assumptions, footnote, rankings

        for line in assumptions(table):
            print_text(line)
        for ranking in rankings(table):
            print_text(ranking.title)
            print_table(list(ranking.shown.columns), ranking.shown.to_numpy().tolist())
            print_text("\n".join(ranking.sentences) + "\n")
        print_text(textwrap.fill(footnote(table), 100))
    if out is not None:
        typer.echo(f"Report: {table.attrs['report']}", err=as_json)
