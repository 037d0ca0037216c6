"""`mi-ray compare`: which encoder is best, and how sure that is."""

from itertools import groupby
from typing import Annotated, Any

import typer

from mi_ray.cli.evaluate import Device, Settings, is_measure
from mi_ray.cli.output import print_json, print_table, print_text
from mi_ray.text import for_json

_SHOWN_ANYWAY = ("accuracy", "difference", "val_accuracy", "balanced_accuracy")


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
        typer.Option(metavar="PATH", help="Labelled images. Repeatable. Default: those the trials used."),
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the checkpoint files, if their shapes do not tell.")
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(help="Which backbone to take from each file not given as FILE:PREFIX.")
    ] = None,
    top: Annotated[int, typer.Option(help="Trials taken from a result folder, by validation accuracy.")] = 5,
    layer: Annotated[list[str] | None, typer.Option(help="Compare at this inner layer. Repeatable.")] = None,
    assignments: Settings = None,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False,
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
    )
    rows = for_json(table.to_dict("records"))
    if as_json:
        return print_json(rows)
    for _, ranking in groupby(rows, key=lambda row: (row["data"], row["task"])):
        _print(list(ranking))
    print_text(
        "Differences are in points of accuracy. The intervals of a table hold together with 95%\n"
        "confidence, so they allow for picking the best afterwards. They cover the choice of test images,\n"
        "not the luck of a training run."
    )


def _print(rows: list[dict[str, Any]]) -> None:
    best = rows[0]
    title = f"{best['data']}, task {best['task']}" if best["task"] else "Mean over the sets"
    print_text(f"{title}: linear probe on {best['n_test']:,} test images")
    extra = [
        name
        for name, value in best.items()
        if is_measure(name, value) and name not in _SHOWN_ANYWAY and not name.startswith("n_")
    ]
    lines = [
        [
            row["rank"],
            f"{row['encoder']} ({row['trial']})" if row.get("trial") else row["encoder"],
            f"{row['accuracy']:.1%}",
            "" if row is best else f"{100 * row['difference']:+.1f}",
            ""
            if row is best
            else f"{100 * row['difference_low']:+.1f} to {100 * row['difference_high']:+.1f}",
            row["verdict"],
            *("" if row[name] is None else f"{row[name]:.3f}" for name in extra),
        ]
        for row in rows
    ]
    print_table(["rank", "encoder", "accuracy", "difference", "interval", "verdict", *extra], lines)
    if close := [row["encoder"] for row in rows if row["verdict"] == "cannot tell"]:
        print_text(f"{best['encoder']} leads, but cannot be told apart from: {', '.join(close)}.\n")
    else:
        print_text(f"{best['encoder']} is better than every other.\n")
