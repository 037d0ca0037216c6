"""Which network turns images into features."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from mi_ray.config.base import AS_TEXT, InputPath, Section, absolute_path, name_or_plugin

WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".torch", ".tar")


def _name_file_or_plugin(value: Any) -> str | Path:
    if isinstance(value, os.PathLike):
        return absolute_path(value)
    if isinstance(value, str) and value:
        is_file = value.lower().endswith(WEIGHT_SUFFIXES) or value.startswith(("/", ".", "~"))
        if is_file or (absolute_path(value) / "config.json").is_file():
            return absolute_path(value)
    return name_or_plugin(value)


class EncoderConfig(Section):
    name: Annotated[str | Path, PlainValidator(_name_file_or_plugin), AS_TEXT] = Field(
        "small_cnn",
        description="`small_cnn`, a timm architecture (`resnet18`: random weights), timm weights "
        "(`timm/resnet18.a1_in1k`), a Hugging Face id or folder, a checkpoint file, or `module:function`.",
    )
    weights: InputPath | None = Field(None, description="A checkpoint to load into the named architecture.")
    prefix: str | None = Field(None, description="Which backbone to take from a checkpoint that holds several.")
    layer: str | None = Field(None, description="Measure this inner layer instead of the last.")
