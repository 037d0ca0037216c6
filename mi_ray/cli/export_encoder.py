"""`mi-ray export-encoder`: a trial's encoder as a safetensors file."""

from pathlib import Path
from typing import Annotated

import typer

from mi_ray.cli.output import print_text
from mi_ray.errors import InputError


def export_encoder(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A result folder.")],
    trial_id: Annotated[str, typer.Argument(help="From results.csv; its start is enough.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .safetensors file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Save a trial's encoder as safetensors, for timm or mi_ray.load_encoder."""
    from mi_ray.evaluation.stored_trials import read_trial
    from mi_ray.store.storage import LocalStorage

    if out.suffix != ".safetensors":
        raise InputError(f"--out {out}: end the name in .safetensors, by which other tools know the format.")
    if out.exists() and not overwrite:
        raise InputError(f"--out {out} exists. Give another name, or add --overwrite.")
    content = read_trial(folder, trial_id).content()
    try:
        LocalStorage(out.parent).write(out.name, content)
    except OSError as error:
        raise InputError(f"--out {out} cannot be written: {error.strerror}. Give another path.") from None
    print_text(f"Wrote {out}")
