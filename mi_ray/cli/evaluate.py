"""`mi-ray evaluate`: every measure of one frozen encoder."""

from typing import Annotated, Any

import typer

from mi_ray.cli.output import print_json, print_table, print_text
from mi_ray.config.description import is_qualifier, qualifier

Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A config key, such as data.limit=5000. Repeatable."),
]
Prefix = Annotated[
    str | None, typer.Option(help="Which backbone to take from a checkpoint that holds several.")
]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda:1. Default: a GPU if there is one.")]


def evaluate(
    encoder: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="timm/resnet18.a1_in1k, a Hugging Face id or folder, a checkpoint, a trial (DIR:ID), "
            "an architecture, or module:function.",
        ),
    ],
    data: Annotated[str, typer.Option(metavar="PATH", help="An image folder, an .npz or a CSV of paths.")],
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="A checkpoint for the named architecture.")
    ] = None,
    prefix: Prefix = None,
    layer: Annotated[str | None, typer.Option(help="Measure this inner layer, such as layer3.")] = None,
    assignments: Settings = None,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure a frozen encoder on your images: probe accuracy, MI in bits, geometry."""
    from mi_ray.cli.settings import parse_set

    settings = parse_set(assignments)
    _refuse_mistyped_name(encoder)
    from mi_ray.evaluation import one_encoder

    result = one_encoder.evaluate(
        encoder, data, weights=weights, prefix=prefix, layer=layer, settings=settings, device=device
    )
    if as_json:
        print_json(result)
    else:
        _print(result)


def _refuse_mistyped_name(name: str) -> None:
    """Before torch is imported, which takes seconds."""
    from pathlib import Path

    from mi_ray.config.encoder import EncoderConfig
    from mi_ray.models.identity import check_encoder

    if name and ":" not in name and not name.endswith(".json") and not Path(name).exists():
        check_encoder(EncoderConfig(name=name))


def is_measure(name: str, value: Any) -> bool:
    """False for counts, and for the columns that qualify another, such as `accuracy_low`."""
    return isinstance(value, float) and not is_qualifier(name)


def _line(name: str, row: dict[str, Any]) -> list[str]:
    low, high, ceiling = (row.get(qualifier(name, part)) for part in ("low", "high", "ceiling"))
    remarks = [
        row.get(qualifier(name, "kind"), "").replace("_", " "),
        None if ceiling is None else f"ceiling {ceiling:.3f}",
        "saturated" if row.get(qualifier(name, "saturated")) else None,
        "still rising with more rows" if row.get(qualifier(name, "rising")) else None,
    ]
    interval = "" if low is None or high is None else f"{low:.3f} to {high:.3f}"
    return [name, f"{row[name]:.3f}", interval, ", ".join(filter(None, remarks))]


def _print(result: dict[str, Any]) -> None:
    encoder, data = result["encoder"], result["data"]
    layer = f" at {encoder['layer']}" if encoder["layer"] else ""
    print_text(f"Encoder: {encoder['architecture']}{layer}, {encoder['dim']} features")
    print_text(f"Weights: {encoder['weights']}")
    side = encoder["input_size"] or data["side"]
    print_text(f"Input:   {side} pixels, mean {encoder['mean']}, std {encoder['std']}")
    if encoder.get("assumed"):
        print_text(f"Assumed: {'; '.join(encoder['assumed'])}")
    print_text(f"Images:  {data['source']}")
    for note in data["notes"]:
        print_text(f"         {note}")
    print_measures(result, "images")


def print_measures(result: dict[str, Any], items: str) -> None:
    for task, row in (result["tasks"] or {None: result}).items():
        kind = "yes/no labels" if "mean_average_precision" in row else "classes"
        about = f"{row['n_classes']} {kind}" if row["n_classes"] else "a measurement"
        print_text(f"\n{f'Task {task}: {about}' if task else 'No labels'}, {row['n_test']:,} test {items}")
        lines = [_line(name, row) for name, value in row.items() if is_measure(name, value)]
        print_table(["measure", "value", "95% interval", ""], lines)
