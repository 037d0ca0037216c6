"""`mi-ray list` and `mi-ray new`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mi_ray.cli.output import print_table, print_text
from mi_ray.config.catalog import built_in_sweeps
from mi_ray.errors import InputError


def list_sweeps() -> None:
    """List the built-in sweeps, and the question that each asks."""
    print_table(["sweep", "question"], built_in_sweeps().items())


def new(name: Annotated[str, typer.Argument(metavar="NAME", help="The file will be NAME.yaml.")]) -> None:
    """Write a commented sweep file that runs as it is."""
    path = Path(name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")
    template = (Path(__file__).parent / "new_sweep.yaml").read_text("utf-8")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(template.replace("my-study", json.dumps(path.stem, ensure_ascii=False), 1))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None
    print_text(path)
    typer.echo("Edit it, then run it with `mi-ray run FILE`.", err=True)
