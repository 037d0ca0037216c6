"""Enough to build a backbone again. Our encoder files carry it in their header."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from mi_ray.errors import InputError
from mi_ray.models.preprocessing import Preprocessing

_HEADER_KEY = "mi_ray"


@dataclass(frozen=True)
class Recipe:
    architecture: str
    library: Literal["mi_ray", "timm", "transformers", "plug-in", "module"] = "timm"
    options: dict[str, Any] = field(default_factory=dict)  # timm's arguments, or a transformers config
    stem: str = "standard"  # of a ResNet: a key of `architectures.STEMS`


@dataclass(frozen=True)
class Header:
    recipe: Recipe
    preprocessing: Preprocessing
    layer: str | None = None

    def as_metadata(self) -> dict[str, str]:
        # One key, because safetensors writes several in an order that changes from run to run.
        return {_HEADER_KEY: json.dumps(asdict(self), sort_keys=True)}


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(9)
    return start[8:] == b"{" and int.from_bytes(start[:8], "little") < path.stat().st_size


def header_in(content: bytes) -> Header:
    """Of one of our files, held in memory."""
    described = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return TypeAdapter(Header).validate_json(described["__metadata__"][_HEADER_KEY])


def read_header(path: Path) -> Header | None:
    """None for a file that mi-ray did not write."""
    try:
        if not path.is_file() or not is_safetensors(path):
            return None
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
        return None if text is None else TypeAdapter(Header).validate_json(text)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read ({cause}). Copy or export it again.") from None
