"""What a set of weights expects of its images, and where publishers write that down."""

from dataclasses import dataclass, replace
from typing import Any

from mi_ray.config.encoder import EncoderConfig

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_PILLOW_BILINEAR = 2


@dataclass(frozen=True)
class Preprocessing:
    """`crop` is the share of the shorter side that is kept when image files are decoded."""

    input_size: int | None = None
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    crop: float = 1.0
    interpolation: str = "bicubic"

    def overridden_by(self, config: EncoderConfig) -> "Preprocessing":
        given = {"input_size": config.input_size, "mean": config.mean, "std": config.std}
        changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        return replace(self, **changes)


UNCHANGED = Preprocessing(mean=(0.0, 0.0, 0.0), std=(1.0, 1.0, 1.0))


def from_timm(settings: dict[str, Any]) -> Preprocessing:
    """Reads a timm `pretrained_cfg`."""
    return Preprocessing(
        input_size=int(settings.get("input_size", [224])[-1]),
        mean=tuple(settings.get("mean", IMAGENET_MEAN)),
        std=tuple(settings.get("std", IMAGENET_STD)),
        crop=min(1.0, settings.get("crop_pct") or 0.875),
        interpolation=settings.get("interpolation", "bicubic"),
    )


def _side(size: Any) -> int | None:
    if isinstance(size, dict):
        return size.get("shortest_edge") or size.get("height")
    return size[0] if isinstance(size, list) else size


def _channels(value: Any, scale: float) -> tuple[float, ...]:
    return tuple(round(item / scale, 9) for item in (value if isinstance(value, list) else [value] * 3))


def from_transformers(processor: dict[str, Any], model: dict[str, Any]) -> Preprocessing:
    """Reads a Hugging Face `preprocessor_config.json`; `config.json` gives the size if that does not."""
    side = _side(processor.get("size")) or _side(model.get("vision_config", model).get("image_size"))
    crop, cropped = 1.0, _side(processor.get("crop_size"))
    if side and cropped and processor.get("do_center_crop"):
        side, crop = cropped, min(1.0, cropped / side)
    elif side and side < 384:  # ConvNeXt's processor, which ResNets use too, stops cropping there
        crop = processor.get("crop_pct") or 1.0
    normalises = processor.get("do_normalize", True)
    mean = (processor.get("image_mean") or list(IMAGENET_MEAN)) if normalises else 0.0
    std = (processor.get("image_std") or list(IMAGENET_STD)) if normalises else 1.0
    # Their figures apply to bytes times `rescale_factor`; ours to [0, 1].
    scale = 255 * (processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1)
    bilinear = processor.get("resample", _PILLOW_BILINEAR) == _PILLOW_BILINEAR
    return Preprocessing(
        side, _channels(mean, scale), _channels(std, scale), crop, "bilinear" if bilinear else "bicubic"
    )
