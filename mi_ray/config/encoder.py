"""Which network turns images into features."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, PositiveFloat

from mi_ray.config.base import AS_TEXT, LISTED, InputPath, Section, absolute_path, name_or_plugin

HEAD_SUFFIX = ".head.safetensors"  # of the head that a sweep stores beside an encoder
PIXELS = "pixels"  # in place of a network: the images themselves, made small
WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".torch", ".tar")


def _name_file_or_plugin(value: Any) -> str | Path:
    if isinstance(value, os.PathLike):
        return absolute_path(value)
    if isinstance(value, str) and value:
        is_file = value.lower().endswith(WEIGHT_SUFFIXES) or value.startswith(("/", ".", "~"))
        if is_file or (absolute_path(value) / "config.json").is_file():
            return absolute_path(value)
    return name_or_plugin(value)


def _per_channel(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (1, 3):
        raise ValueError("should be one number, or three (red, green, blue)")
    return values * (3 // len(values))


_RGB = AfterValidator(_per_channel)


class EncoderConfig(Section):
    name: Annotated[str | Path, PlainValidator(_name_file_or_plugin), AS_TEXT] = Field(
        "small_cnn",
        description="`small_cnn`, a timm architecture (`resnet18`: random weights), timm weights "
        "(`timm/resnet18.a1_in1k`), a Hugging Face id or folder, a checkpoint file, or `module:function`. "
        "`pixels` is a baseline with nothing to train: the images at 8×8.",
    )
    weights: InputPath | None = Field(None, description="A checkpoint to load into the named architecture.")
    prefix: str | None = Field(
        None, description="Which backbone to take from a checkpoint that holds several."
    )
    layer: str | None = Field(
        None, description="Measure this inner layer instead of the last; `method.head` is the trained head."
    )
    input_size: int | None = Field(
        None,
        ge=8,
        le=1024,
        description="Resize images to this side; a ViT's positions follow. Unset: the weights' own, else the images'.",
    )
    mean: Annotated[tuple[float, ...], LISTED, _RGB] | None = Field(
        None, description="Subtracted from pixels in [0, 1]. Unset: the weights' own, else ImageNet's."
    )
    std: Annotated[tuple[PositiveFloat, ...], LISTED, _RGB] | None = Field(
        None, description="Divides the pixels, after `mean`. Unset: the weights' own, else ImageNet's."
    )
    stem: Literal["standard", "unpooled", "small", "small-pooled", "small-linear", "solo-learn"] | None = (
        Field(
            None,
            description="ResNets: `standard` (7×7, max-pool), `unpooled` (7×7), `small` (3×3), `small-pooled`, "
            "`small-linear` (no ReLU) or `solo-learn` (3×3, padded by 2). "
            "Unset: as the weights have it; without weights, `small` up to 64 pixels.",
        )
    )
    heads: int | None = Field(
        None, ge=1, description="ViTs: attention heads, which tensors do not show. Unset: from the evidence."
    )

    @property
    def starts_from_file(self) -> bool:
        return self.weights is not None or (isinstance(self.name, Path) and not self.name.is_dir())

    @property
    def reads_head(self) -> bool:
        return f"{self.layer}.".startswith("method.head.")
